package inbox

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	// lease is how long the claims of a process that died stay unclaimed.
	lease = 5 * time.Second
	// troublePause is the rest after the database has failed.
	troublePause = 200 * time.Millisecond
)

// engine is one Run or Drain. Its dispatcher claims rows and sorts them into
// lanes, from which its workers apply them in batches.
type engine struct {
	*Inbox
	owner    int64
	draining bool
	// stopping ends when no new work may start. Work in flight runs under working.
	stopping, working context.Context
	stop              context.CancelCauseFunc
	work              sync.WaitGroup
	woken             chan struct{}
	// solo is held whole by an event that is suspected of killing the process.
	solo sync.RWMutex

	mu    sync.Mutex
	ready sync.Cond
	lanes
	// hot has the accounts that may have due rows, each with the floor of its next claim.
	hot map[int64]int64
	// pollAt is when to look for due rows next.
	pollAt time.Time
	// cost is the recent time that a handler takes.
	cost     time.Duration
	failures map[int64]error // by row, when draining
}

func (in *Inbox) newEngine(draining bool) *engine {
	e := &engine{
		Inbox: in, owner: newOwner(), draining: draining, woken: make(chan struct{}, 1),
		lanes: newLanes(), hot: map[int64]int64{}, cost: time.Millisecond, failures: map[int64]error{},
	}
	e.ready.L = &e.mu
	return e
}

func newOwner() int64 { return rand.Int64() | 1 } //nolint:gosec // It only has to differ from the others.

// tell runs fn on each running engine, under its lock, and wakes its dispatcher.
func (in *Inbox) tell(fn func(*engine)) {
	in.mu.RLock()
	engines := in.engines
	in.mu.RUnlock()
	for _, e := range engines {
		e.mu.Lock()
		fn(e)
		e.mu.Unlock()
		signal(e.woken)
	}
}

// wake announces that an account has a row that became due at floor.
func (in *Inbox) wake(account, floor int64) { in.tell(func(e *engine) { e.heat(account, floor) }) }

// pollSoon announces that some account has a due row.
func (in *Inbox) pollSoon() { in.tell(func(e *engine) { e.pollAt = time.Time{} }) }

func (e *engine) heat(account, floor int64) {
	if old, ok := e.hot[account]; !ok || floor < old {
		e.hot[account] = floor
	}
}

var errDrained = errors.New("drained")

func (e *engine) run(ctx context.Context) error {
	e.stopping, e.stop = context.WithCancelCause(ctx)
	e.working = context.WithoutCancel(ctx)
	defer e.register()()
	for range e.cfg.Workers {
		e.work.Go(e.applyBatches)
	}
	stopRenewing := keepRenewing(e.renew)

	e.dispatch()

	e.mu.Lock()
	e.ready.Broadcast()
	e.mu.Unlock()
	e.work.Wait()
	stopRenewing()
	e.release(slices.Collect(maps.Values(e.held)))
	if !e.draining {
		return nil
	}
	if cause := context.Cause(e.stopping); !errors.Is(cause, errDrained) {
		return cause
	}
	var failures []error
	for _, id := range slices.Sorted(maps.Keys(e.failures)) {
		failures = append(failures, e.failures[id])
	}
	return errors.Join(failures...)
}

// register returns the function that undoes it.
func (e *engine) register() func() {
	in := e.Inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.engines = append(slices.Clip(in.engines), e)
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.engines = slices.DeleteFunc(slices.Clone(in.engines), func(other *engine) bool { return other == e })
	}
}

// keepRenewing calls renew often enough to keep a lease. Once stop has returned,
// no call is under way.
func keepRenewing(renew func()) (stop func()) {
	done := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for tick := time.Tick(lease / 5); ; {
			select {
			case <-done:
				return
			case <-tick:
				renew()
			}
		}
	})
	return func() {
		close(done)
		renewing.Wait()
	}
}

func (e *engine) renew() {
	var ids []int64
	e.mu.Lock()
	for id, j := range e.held {
		if time.Since(j.claimed) > lease/5 {
			ids = append(ids, id)
		}
	}
	e.mu.Unlock()
	if len(ids) > 0 {
		if err := e.store.Renew(e.working, e.owner, ids, e.after(lease)); err != nil {
			e.log.Warn("could not renew claims", "error", err)
		}
	}
}

// release hands back rows that were claimed and not run. If that fails, their lease runs out.
func (e *engine) release(jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	ids := make([]int64, len(jobs))
	for i, j := range jobs {
		ids[i] = j.ID
	}
	if err := e.store.Release(e.working, e.owner, ids, e.now()); err != nil {
		e.log.Warn("could not release claims", "error", err)
	}
	e.forget(jobs...)
}

// trouble deals with a failure of the database that is no event's fault.
func (e *engine) trouble(err error) {
	if e.stopping.Err() != nil {
		return
	}
	if e.draining && !e.store.Passing(err) {
		e.stop(err)
		return
	}
	e.troubleLog.Do(func() { e.log.Warn("database failed; will try again", "error", err) })
	select {
	case <-e.stopping.Done():
	case <-time.After(max(troublePause, e.cfg.PollInterval)):
	}
}

// forget drops jobs that have ended or been handed back.
func (e *engine) forget(jobs ...*job) {
	e.mu.Lock()
	for _, j := range jobs {
		e.drop(j)
	}
	if len(e.turns) > 0 {
		e.ready.Signal()
	}
	waiting := len(e.hot) > 0 || (e.draining && len(e.held) == 0)
	e.mu.Unlock()
	if waiting {
		signal(e.woken)
	}
}
