package catchup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/timing"
)

const (
	// tick is the longest between two looks at the schedule, and the least between an account's catch-ups.
	tick = 500 * time.Millisecond
	// Catch-ups start at minRate a second, or at twice the rate that the interval needs if that is more.
	minRate = 20
	// At most maxYoung run at once. One that has run for youth no longer counts, so those that hang stop no other.
	maxYoung, youth = 32, 2 * time.Second
	// idleInterval is the time between the catch-ups of an account that calls no vendor. They only tidy up.
	idleInterval = time.Hour
)

// plan is an account's place in the schedule. Its times are on the Clock, but for started and rested.
type plan struct {
	account *account.Account
	due     int64
	// urgent makes the next one run although another replica's was recent.
	urgent, running bool
	started, rested time.Time
	failures        int
}

type scheduler struct {
	set     *account.Set
	limiter *rate.Limiter
	work    sync.WaitGroup

	mu    sync.Mutex
	plans map[*account.Account]*plan
}

func newScheduler(set *account.Set) *scheduler {
	return &scheduler{set: set, limiter: rate.NewLimiter(minRate, minRate/2), plans: map[*account.Account]*plan{}}
}

// Schedule catches each account up when it is added, soon after a gap, and at intervals, until ctx ends.
func Schedule(ctx context.Context, set *account.Set) {
	s := newScheduler(set)
	defer s.work.Wait()
	ticker := time.NewTicker(min(set.PollInterval, tick))
	defer ticker.Stop()
	for ctx.Err() == nil {
		s.follow()
		s.startDue(ctx)
		select {
		case <-ctx.Done():
		case <-set.Nudge:
		case <-ticker.C:
		}
	}
}

// Once catches up the accounts that are due, by what any replica has stored.
func Once(ctx context.Context, set *account.Set) error {
	rows, err := set.Store.Accounts(ctx, set.IDs())
	if err != nil {
		return err
	}
	s := newScheduler(set)
	defer s.work.Wait()
	for _, row := range rows {
		if a := set.WithID(row.ID); a != nil {
			s.plans[a] = &plan{account: a, due: max(row.NextCatchUp, row.Paused), failures: row.Failures}
			if !sourceOf(a).CallsVendor() {
				s.plans[a].due = row.Swept + sweepInterval.Microseconds()
			}
		}
	}
	for s.startDue(ctx) {
		if err := (timing.System{}).Sleep(ctx, time.Second/minRate); err != nil {
			return err
		}
	}
	return nil
}

func sourceOf(a *account.Account) Source { return a.Source().(Source) }

// follow keeps a plan for each account that is served.
func (s *scheduler) follow() {
	accounts := s.set.All()
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.plans, func(a *account.Account, _ *plan) bool { return s.set.WithID(a.ID) != a })
	for _, a := range accounts {
		p := s.plans[a]
		if p != nil && (p.running || !a.Fresh.Load()) {
			continue
		}
		a.Fresh.Store(false)
		s.plans[a] = &plan{account: a, urgent: true}
		if !sourceOf(a).CallsVendor() {
			s.plans[a].due = min(a.Swept+sweepInterval.Microseconds(), a.Now()+timing.Backoff(idleInterval, idleInterval, 1).Microseconds())
		}
	}
}

// startDue starts what it may, and reports whether it left any that is due and has not been tried yet.
// A gap does not wait for its turn.
func (s *scheduler) startDue(ctx context.Context) (left bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	perSecond := max(minRate, 2*float64(len(s.plans))/s.set.CatchUpInterval.Seconds())
	s.limiter.SetLimit(rate.Limit(perSecond))
	s.limiter.SetBurst(int(perSecond * tick.Seconds()))

	now, young := s.set.Now(), 0
	var due, gaps []*plan
	for a, p := range s.plans {
		switch {
		case p.running && time.Since(p.started) < youth:
			young++
		case p.running, time.Now().Before(p.rested), a.Paused() != nil:
		case p.due <= now:
			due = append(due, p)
		case p.failures == 0 && a.Gap.Load():
			gaps = append(gaps, p)
		}
	}
	slices.SortFunc(due, func(a, b *plan) int { return cmp.Or(cmp.Compare(a.failures, b.failures), cmp.Compare(a.due, b.due)) })
	for _, p := range due {
		if young < maxYoung && s.limiter.Allow() {
			young++
			s.start(ctx, p, false)
			continue
		}
		left = left || p.started.IsZero()
		if p.failures == 0 && p.account.Gap.Load() {
			gaps = append(gaps, p)
		}
	}
	for _, p := range gaps {
		s.start(ctx, p, true)
	}
	return left
}

func (s *scheduler) start(ctx context.Context, p *plan, onlyGap bool) {
	a := p.account
	urgent := a.Gap.Swap(false) || p.urgent
	p.running, p.started = true, time.Now()
	s.work.Go(func() {
		row, err := try(ctx, a, func(ctx context.Context, r *Run) error {
			// A time further off than an interval was set by a clock that is wrong.
			if wait := r.row.NextCatchUp - a.Now(); !urgent && wait > 0 && wait <= 2*a.CatchUpInterval.Microseconds() {
				return ErrNotNeeded
			}
			r.OnlyGap = onlyGap
			return sourceOf(a).CatchUp(ctx, r)
		})
		if err != nil && ctx.Err() == nil && !errors.Is(err, errLeased) {
			a.Log.Error("catch-up failed; will try again", "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		p.replan(onlyGap, row.NextCatchUp, err)
	})
}

// replan follows a catch-up, after which the account's row has the next one at stored.
func (p *plan) replan(onlyGap bool, stored int64, err error) {
	a := p.account
	now := a.Now()
	p.running, p.rested = false, time.Now().Add(min(a.PollInterval, tick))
	switch {
	case errors.Is(err, errLeased):
		if onlyGap {
			a.Gap.Store(true)
		}
	case err != nil:
		p.failures++
		p.due = now + timing.Backoff(a.MinWait, a.CatchUpInterval, p.failures).Microseconds()
	case onlyGap:
	case !sourceOf(a).CallsVendor():
		p.due, p.urgent, p.failures = now+jittered(idleInterval).Microseconds(), false, 0
	default:
		p.due, p.urgent, p.failures = now+a.CatchUpInterval.Microseconds(), false, 0
		if stored > now {
			p.due = min(p.due, stored)
		}
	}
}
