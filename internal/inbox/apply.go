package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

const (
	maxBatch = 256
	// A batch is sized to take this long. Where transactions take turns, it is
	// what a delivery may have to wait.
	parallelBatchTime, serialBatchTime = 20 * time.Millisecond, 5 * time.Millisecond
	// sharedTimeout bounds a transaction that events share. The one that
	// overruns it gets the full HandlerTimeout in a transaction of its own.
	sharedTimeout = time.Second
)

func (e *engine) batchTime() time.Duration {
	if e.store.Parallel() {
		return parallelBatchTime
	}
	return serialBatchTime
}

// applyBatches is a worker.
func (e *engine) applyBatches() {
	for {
		e.mu.Lock()
		for len(e.turns) == 0 && e.stopping.Err() == nil {
			e.ready.Wait()
		}
		if e.stopping.Err() != nil {
			e.mu.Unlock()
			return
		}
		batch := e.take(min(max(int(e.batchTime()/e.cost), 1), maxBatch))
		if len(e.turns) > 0 {
			e.ready.Signal()
		}
		e.mu.Unlock()
		e.apply(batch)
	}
}

func (e *engine) giveBack(jobs []*job, alone bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range jobs {
		j.alone = j.alone || alone
	}
	e.putBack(jobs)
	e.ready.Signal()
}

// apply runs a batch in one transaction. Only an event that fails in a
// transaction of its own is charged with the failure.
func (e *engine) apply(batch []*job) {
	if len(batch) == 0 {
		return
	}
	leave, ok := e.enter(batch[0])
	if !ok {
		return
	}
	a := &attempt{batch: batch}
	err := e.try(a)
	leave()
	switch ran := int(a.ran.Load()); {
	case err == nil:
		e.committed(a)
	case a.phase < running && !errors.Is(err, store.ErrNotOwner):
		// On PostgreSQL, waiting for one record's lock must not hold up the rest.
		if a.phase == beginning || !errors.Is(err, context.DeadlineExceeded) {
			e.trouble(err)
		}
		e.giveBack(batch, a.phase == locking && e.store.Parallel())
	case len(batch) == 1:
		e.fail(batch[0], err)
	case errors.Is(err, store.ErrEnded):
		for _, j := range batch[:ran+1] {
			e.fail(j, err)
		}
		e.giveBack(batch[ran+1:], false)
	case a.phase == running && ran < len(batch):
		// The rest go to other workers. Those before it are rerun at once, since in
		// a new batch they could meet failure after failure.
		e.giveBack(batch[ran+1:], false)
		if errors.Is(err, errAbandoned) {
			e.fail(batch[ran], err)
		} else {
			e.giveBack(batch[ran:ran+1], true)
		}
		e.apply(batch[:ran])
	default:
		e.giveBack(batch, true)
	}
}

// committed sends each job of a committed attempt on its way.
func (e *engine) committed(a *attempt) {
	var done []*job
	reading := map[*lane][]*job{}
	for i, next := range a.next {
		switch j := a.batch[i]; next {
		case Done:
			done = append(done, j)
		case ThenRead:
			reading[j.lane] = append(reading[j.lane], j)
		case ThenAfter:
			j.Stage, j.Attempts, j.Waits, j.Crashes = 1, 0, 0, 0
			e.startAfter(j)
		}
	}
	e.giveBack(a.batch[len(a.next):], false)
	e.succeeded(done...)
	for _, jobs := range reading {
		e.startRead(jobs, a.marks[store.MarkKey{Account: jobs[0].Account, Key: jobs[0].keys[0]}])
	}
}

func (e *engine) succeeded(jobs ...*job) {
	if e.draining {
		e.mu.Lock()
		for _, j := range jobs {
			delete(e.failures, j.ID)
		}
		e.mu.Unlock()
	}
	e.forget(jobs...)
}
