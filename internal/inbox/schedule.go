package inbox

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/timing"
)

const (
	// maxRecoveries is how many accounts one process catches up at once.
	maxRecoveries = 8
	// gapWait is the least time between an account's catch-ups.
	gapWait = 500 * time.Millisecond
)

// plan is an account's place in the schedule.
type plan struct {
	running bool
	// due is its next full catch-up, by the inbox's clock.
	due time.Time
	// urgent makes that one run although another replica's was recent.
	urgent bool
	// rested is when the next may start at the earliest, by the real clock.
	rested   time.Time
	failures int
}

// scheduleRecoveries catches each account up when it is added, soon after a
// gap, and at intervals, until ctx ends.
func (in *Inbox) scheduleRecoveries(ctx context.Context) {
	var mu sync.Mutex
	var work sync.WaitGroup
	defer work.Wait()
	plans, slots := map[*Account]*plan{}, make(chan struct{}, maxRecoveries)
	tick := time.NewTicker(min(in.cfg.PollInterval, gapWait))
	defer tick.Stop()
	for {
		accounts, now := in.accounts(), in.Now()
		mu.Lock()
		maps.DeleteFunc(plans, func(a *Account, _ *plan) bool { return in.accountByID(a.id) != a })
		for _, a := range accounts {
			if plans[a] == nil {
				plans[a] = &plan{urgent: true}
			}
			p := plans[a]
			onlyGap, due := a.start(p, now)
			if !due {
				continue
			}
			urgent := p.urgent
			work.Go(func() {
				slots <- struct{}{}
				defer func() { <-slots }()
				if ctx.Err() != nil {
					return
				}
				err := a.recoverAsPlanned(ctx, onlyGap, urgent)
				mu.Lock()
				defer mu.Unlock()
				a.replan(p, onlyGap, err)
			})
		}
		mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-in.nudge:
		case <-tick.C:
		}
	}
}

// start marks p as running if a catch-up is due, and says whether a gap is the only reason.
func (a *Account) start(p *plan, now time.Time) (onlyGap, due bool) {
	if p.running {
		return false, false
	}
	if a.fresh.Swap(false) {
		*p = plan{urgent: true}
	}
	onlyGap = now.Before(p.due)
	if time.Now().Before(p.rested) || (onlyGap && (p.failures > 0 || !a.gap.Load())) {
		return false, false
	}
	p.running, p.urgent = true, a.gap.Swap(false) || p.urgent
	return onlyGap, true
}

func (a *Account) recoverAsPlanned(ctx context.Context, onlyGap, urgent bool) error {
	err := a.tryRecover(ctx, func(ctx context.Context, r *Recovery) error {
		if !urgent && r.row.Recovered > a.in.after(-a.in.cfg.RecoverInterval/2) {
			return ErrNotNeeded
		}
		r.OnlyGap = onlyGap
		return a.Source().Recover(ctx, r)
	})
	if err != nil && ctx.Err() == nil && !errors.Is(err, errLeased) {
		a.Log.Error("catch-up failed; will try again", "error", err)
	}
	return err
}

func (a *Account) replan(p *plan, onlyGap bool, err error) {
	in := a.in
	p.running, p.rested = false, time.Now().Add(min(in.cfg.PollInterval, gapWait))
	switch {
	case errors.Is(err, errLeased):
		if onlyGap {
			a.gap.Store(true)
		}
	case err != nil:
		p.failures++
		p.due = in.Now().Add(timing.Backoff(in.cfg.MinWait, in.cfg.RecoverInterval, p.failures))
	case onlyGap:
		p.urgent = false
	default:
		p.due, p.urgent, p.failures = in.Now().Add(in.cfg.RecoverInterval), false, 0
	}
}
