package inbox

import (
	"context"
	"errors"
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
		kept := make(map[*Account]*plan, len(accounts))
		for _, a := range accounts {
			p := plans[a]
			if p == nil {
				p = &plan{urgent: true}
			}
			if kept[a] = p; p.running || len(slots) == cap(slots) {
				continue
			}
			if a.fresh.Swap(false) {
				*p = plan{urgent: true}
			}
			onlyGap := now.Before(p.due)
			if time.Now().Before(p.rested) || (onlyGap && (p.failures > 0 || !a.gap.Load())) {
				continue
			}
			p.running, p.urgent = true, a.gap.Swap(false) || p.urgent
			slots <- struct{}{}
			urgent := p.urgent
			work.Go(func() {
				err := a.recoverAsPlanned(ctx, onlyGap, urgent)
				mu.Lock()
				a.replan(p, onlyGap, err)
				mu.Unlock()
				<-slots
				signal(in.nudge)
			})
		}
		plans = kept
		mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-in.nudge:
		case <-tick.C:
		}
	}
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
