package inbox

import (
	"context"
	"slices"
	"sync"
)

// outletWidth is how many reads, and how many After handlers, an account has under way at once.
const outletWidth = 8

// outlet limits work that waits on the network. During an outage it turns away
// what finds no free place, or waiting jobs would fill the account's share and
// hold up events that need no network.
type outlet struct {
	mu      sync.Mutex
	running int
	waiting []chan error
	// failures counts those in a row. One record's own 500 is no outage.
	failures int
	outage   error
}

func (o *outlet) enter() error {
	o.mu.Lock()
	if free := o.running < outletWidth; free || o.outage != nil {
		defer o.mu.Unlock()
		if free {
			o.running++
			return nil
		}
		return o.outage
	}
	turn := make(chan error, 1)
	o.waiting = append(o.waiting, turn)
	o.mu.Unlock()
	return <-turn
}

func (o *outlet) leave(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !isOutage(err) {
		o.failures, o.outage = 0, nil
	} else if o.failures++; o.failures >= outletWidth {
		o.outage = turnedAway{err}
		for _, turn := range o.waiting {
			turn <- o.outage
		}
		o.waiting = nil
	}
	if len(o.waiting) == 0 {
		o.running--
		return
	}
	o.waiting[0] <- nil
	o.waiting = slices.Delete(o.waiting, 0, 1)
}

// turnedAway hides another event's error from errors.Is, since it may say to park.
type turnedAway struct{ cause error }

func (t turnedAway) Error() string { return "put off during an outage: " + t.cause.Error() }

// outside runs fn through o, and reports false if the engine stopped first.
func (e *engine) outside(o *outlet, fn func() error) (ran bool, err error) {
	if err := o.enter(); err != nil {
		return true, Blameless(err)
	}
	defer func() { o.leave(err) }()
	if e.stopping.Err() != nil {
		return false, nil
	}
	return true, fn()
}

// startRead reads for the jobs of one lane, which stays closed meanwhile, so
// that this process's events cannot make the read stale.
func (e *engine) startRead(jobs []*job, marks []byte) {
	tasks := make([]Task, len(jobs))
	for i, j := range jobs {
		tasks[i] = j.task
	}
	reads := &jobs[0].lane.queue.reads
	e.work.Go(func() {
		_, err := e.outside(reads, func() error {
			return e.guard(e.stopping, e.cfg.HandlerTimeout, func(ctx context.Context) error {
				return tasks[0].(Reader).Read(ctx, marks, tasks)
			})
		})
		for ; err != nil && len(jobs) > 0 && e.stopping.Err() == nil; jobs = jobs[1:] {
			e.fail(jobs[0], err)
		}
		e.giveBack(jobs, false)
	})
}

func (e *engine) startAfter(j *job) {
	e.mu.Lock()
	e.leave(j)
	afters := &e.queues[j.Account].afters
	e.mu.Unlock()
	e.work.Go(func() {
		entered := true
		ran, err := e.outside(afters, func() error {
			var leave func()
			if leave, entered = e.enter(j); !entered {
				return nil
			}
			defer leave()
			return e.guard(e.working, e.cfg.HandlerTimeout, j.task.After)
		})
		if !ran || !entered {
			return
		}
		if err == nil {
			err = Blameless(e.store.FinishAfter(e.working, e.owner, &j.Row, e.now()))
		}
		if err != nil {
			e.fail(j, err)
			return
		}
		e.succeeded(j)
	})
}
