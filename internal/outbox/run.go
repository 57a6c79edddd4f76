package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

const (
	// The graces are how long requests may go on after the end of their context.
	runGrace, drainGrace, onceGrace = 10 * time.Second, 3 * time.Second, time.Second
	sweepInterval                   = time.Hour
	// drainPoll is the time between looks at an account that another sender holds.
	drainPoll = 10 * time.Millisecond
	// maxReported bounds the errors that Drain returns.
	maxReported = 100
)

// pass is one call of Run, RunOnce or Drain.
type pass struct {
	*Outbox
	grace time.Duration
	// finite is set for a pass that takes only what was due when it began.
	finite bool
	began  int64
	// hasty is set for Drain, which waits for nothing that only time would bring.
	hasty bool
	// progressed is set when a write moves on.
	progressed atomic.Bool

	mu sync.Mutex
	// failures are those of writes, and databaseErr ends a finite pass.
	failures    []error
	databaseErr error
}

func (p *pass) dueBy() int64 {
	if p.finite {
		return p.began
	}
	return p.now()
}

// report logs a write's failure, if it had one, and keeps it for Drain.
func (p *pass) report(ctx context.Context, a *account, w *store.Write, state kit.State, err error) {
	if err == nil {
		return
	}
	attrs := []any{"account", a.name, "id", w.Ref, "type", w.Type, "state", state, "error", err}
	if panicked, ok := errors.AsType[*handler.Panic](err); ok {
		attrs = append(attrs, "stack", string(panicked.Stack))
	}
	if state == kit.StateFailing {
		p.log.WarnContext(ctx, "a write failed, and will be tried again", attrs...)
	} else {
		p.log.ErrorContext(ctx, "a write needs a person", attrs...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finite && len(p.failures) < maxReported {
		p.failures = append(p.failures, fmt.Errorf("write %q of account %q is %s: %w", w.Ref, a.name, state, err))
	}
}

func (p *pass) reportDatabase(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finite {
		p.databaseErr = err
	}
}

func (p *pass) broken() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.databaseErr != nil
}

func (p *pass) due(ctx context.Context, accounts served) ([]store.Due, error) {
	if len(accounts) == 0 {
		return nil, nil
	}
	ctx, cancel := p.db.Promptly(ctx)
	defer cancel()
	return p.store.Due(ctx, accounts.ids(), p.dueBy(), p.cfg.OnResult != nil)
}

// Run implements [kit.Runner].
func (o *Outbox) Run(ctx context.Context) error {
	if !o.running.CompareAndSwap(false, true) {
		return errors.New("the outbox is already running")
	}
	defer o.running.Store(false)
	defer o.watch()()
	defer o.commits.begin()()
	var all sync.WaitGroup
	defer all.Wait()
	look, listed := make(chan served), make(chan struct{}, 1)
	all.Go(func() { o.commits.watch(ctx, look) })
	all.Go(func() { o.followRoster(ctx, listed) })
	all.Go(func() { o.keepRestoring(ctx) })
	all.Go(func() { o.sweepHourly(ctx) })

	p := &pass{Outbox: o, grace: runGrace}
	shifts, ended := map[int64]*shift{}, make(chan *shift)
	poll := time.NewTicker(o.cfg.Options.PollInterval)
	defer poll.Stop()
	for accounts := o.served(""); ctx.Err() == nil; {
		for _, s := range p.dispatch(ctx, accounts, shifts) {
			all.Go(func() {
				s.run(ctx)
				select {
				case ended <- s:
				case <-ctx.Done():
				}
			})
		}
		accounts = served{}
		select {
		case <-ctx.Done():
		case accounts = <-look:
		case <-listed:
			accounts = o.served("")
		case <-poll.C:
			accounts = o.served("")
		case s := <-ended:
			delete(shifts, s.id)
			if len(s.poked) > 0 || (s.wanted && s.leased) { // It was poked as it ended.
				accounts[s.id] = s.account
			}
		}
	}
	return nil
}

// dispatch pokes the accounts that have a shift, and returns a new one for each other that has work.
func (p *pass) dispatch(ctx context.Context, accounts served, shifts map[int64]*shift) (started []*shift) {
	maps.DeleteFunc(accounts, func(id int64, a *account) bool {
		if shifts[id] != nil {
			signal(shifts[id].poked)
		}
		return shifts[id] != nil || a.removed.Load()
	})
	due, err := p.due(ctx, accounts)
	p.warnDatabase(ctx, err)
	for _, d := range due {
		if !d.Leased {
			shifts[d.Account] = p.newShift(d.Account, accounts[d.Account])
			started = append(started, shifts[d.Account])
		}
	}
	return started
}

// RunOnce implements [kit.Runner].
func (o *Outbox) RunOnce(ctx context.Context) error {
	defer o.watch()()
	listErr := o.refresh(ctx)
	p := &pass{Outbox: o, grace: onceGrace, finite: true, began: o.now()}
	err := p.work(ctx, false)
	if err == nil {
		err = o.sweep(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(listErr, err)
}

// Drain implements [kit.Runner].
func (o *Outbox) Drain(ctx context.Context) error {
	listErr := o.refresh(ctx)
	err := o.db.Write(ctx, func(s db.Session) error { return o.store.Hasten(s, o.served("").ids(), true) })
	if err != nil {
		return err
	}
	p := &pass{Outbox: o, grace: drainGrace, finite: true, hasty: true, began: o.now()}
	err = p.work(ctx, true)
	return errors.Join(append(p.failures, listErr, err)...)
}

// work runs shifts until they move nothing. If patient, it waits for the accounts that another sender holds.
func (p *pass) work(ctx context.Context, patient bool) error {
	for ctx.Err() == nil {
		accounts := p.served("")
		due, err := p.due(ctx, accounts)
		if err != nil {
			return err
		}
		var (
			shifts sync.WaitGroup
			held   atomic.Bool
		)
		for _, d := range due {
			shifts.Go(func() {
				s := p.newShift(d.Account, accounts[d.Account])
				if !d.Leased {
					s.run(ctx)
				}
				if !s.leased {
					held.Store(true)
				}
			})
		}
		shifts.Wait()
		switch {
		case p.broken():
			return p.databaseErr
		case p.progressed.Swap(false):
		case patient && held.Load():
			_ = timing.System{}.Sleep(ctx, drainPoll)
		default:
			return nil
		}
	}
	return ctx.Err()
}

func (o *Outbox) watch() (stop func()) {
	if o.cfg.Observer == nil {
		return func() {}
	}
	return o.cfg.Observer.Watch(o)
}

// sweepHourly first waits a little, so that replicas which start together do not sweep together.
func (o *Outbox) sweepHourly(ctx context.Context) {
	for wait := time.Minute; (timing.System{}).Sleep(ctx, timing.Backoff(wait, wait, 1)) == nil; wait = sweepInterval {
		o.warnDatabase(ctx, o.sweep(ctx))
	}
}

// sweep forgets the writes that have been finished for the Retention.
func (o *Outbox) sweep(ctx context.Context) error {
	accounts, before := o.served("").ids(), o.now()-o.cfg.Options.Retention.Microseconds()
	return o.db.InSteps(ctx, func(s db.Session, limit int) (int64, error) { return o.store.Sweep(s, accounts, before, limit) })
}
