package worker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// lockedWait is how long a record that another transaction has locked is put off.
const lockedWait = 200 * time.Millisecond

// applyBatches is a worker.
func (e *engine) applyBatches() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.stopping.Err() == nil {
		workers, kept := e.Store.Workers(e.Workers), 0
		if e.Len() > 1 {
			kept = max(workers/4, 1)
		}
		place := e.next(workers, kept)
		if place < 0 {
			e.ready.Wait()
			continue
		}
		batch, done := e.take(place, handler.BatchSize(e.Store, e.costOf(e.turns[place].id)))
		if len(e.turns) > 0 {
			e.ready.Signal()
		}
		e.mu.Unlock()
		e.apply(batch)
		e.mu.Lock()
		done()
	}
}

func (e *engine) costOf(account int64) time.Duration { return cmp.Or(e.costs[account], e.costs[0]) }

func (e *engine) noteCost(account int64, cost time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range []int64{account, 0} {
		e.costs[id] = (e.costOf(id) + cost + 1) / 2
	}
}

// apply runs a batch in one transaction. Only a row that fails in a transaction of its own is charged with the failure.
func (e *engine) apply(batch []*job) {
	if len(batch) == 0 {
		return
	}
	leave, ok := e.enter(batch[0])
	if !ok {
		return
	}
	t := newTransaction(e, batch)
	r := t.run()
	leave()
	if r.Cost > 0 {
		e.noteCost(batch[0].Account, r.Cost)
	}
	if r.Disconnected {
		e.errorLog.Do(func() {
			batch[0].account.Log.Warn("a transaction lost its connection; its records stay locked until the server ends it", "error", r.Err)
		})
	}
	r.Outages = batch[0].Outages
	switch verdict := handler.Blame(r.Failure); {
	case r.Err == nil:
		e.committed(t, r.Ran)
		e.giveBack(batch[r.Ran:], false)
	case verdict == handler.Rerun:
		e.rerun(batch, r.Err)
	case !r.Shared:
		t.end(0, e.fail(batch[0], r.Failure), r.Err)
	case r.Phase != handler.Running || r.Ran == len(batch): // Any of them may be the cause.
		e.giveBack(batch, true)
	default:
		e.giveBack(batch[r.Ran+1:], false)
		if verdict == handler.RerunAlone {
			e.giveBack(batch[r.Ran:r.Ran+1], true)
		} else {
			t.end(r.Ran, e.fail(batch[r.Ran], r.Failure), r.Err)
		}
		if r.Committed {
			e.committed(t, r.Ran)
		} else {
			// Those before it are rerun at once, since in a new batch they could meet failure after failure.
			defer e.apply(batch[:r.Ran])
		}
	}
	for i := range batch {
		t.end(i, kit.StateRerun, nil)
	}
}

// rerun deals with a transaction that failed through no handler's fault.
func (e *engine) rerun(batch []*job, err error) {
	contended := errors.Is(err, store.ErrMarksTaken) || (e.Store.Classify(err) == db.Contended && e.Store.Concurrent())
	switch {
	case contended && len(batch) == 1:
		e.putOff(batch)
	case contended:
		e.giveBack(batch, true)
	default:
		if !errors.Is(err, handler.ErrOverran) {
			e.databaseFailed(err)
		}
		e.giveBack(batch, false)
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

// putOff hands back for a moment jobs that wait for a lock, and the rest of their lanes, so
// that they take up neither a worker nor their account's share.
func (e *engine) putOff(jobs []*job) {
	e.mu.Lock()
	jobs = withFollowers(jobs)
	e.foundLocked(jobs[0].Account)
	e.mu.Unlock()
	e.release(jobs, lockedWait)
}

// committed sends on their way the first n jobs of a transaction that has committed them.
func (e *engine) committed(t *transaction, n int) {
	var done, locked []*job
	var records []string
	left, reading := map[string][]*job{}, map[*lane][]*job{}
	followed := false
	for i, j := range t.batch[:n] {
		switch step := &t.steps[i]; {
		case step.locked:
			locked = append(locked, j)
		case step.LeaveTo != "":
			left[step.LeaveTo] = append(left[step.LeaveTo], j)
		case step.Read:
			reading[j.lane] = append(reading[j.lane], j)
		default:
			t.end(i, step.Outcome, nil)
			done, followed = append(done, j), followed || step.After != "" || len(step.FollowUps) > 0
			if step.Outcome == kit.StateApplied && j.record() != "" {
				records = append(records, j.record())
			}
		}
	}
	id := t.batch[0].Account
	e.mu.Lock()
	if len(records) > 0 {
		e.applied[id] = append(e.applied[id], slices.Compact(records)...)
	}
	if followed {
		e.expect(queueID{id, store.Owed}, t.now)
		e.expect(queueID{id, store.Ready}, t.now)
	}
	e.mu.Unlock()
	e.succeeded(done...)
	if len(locked) > 0 {
		e.putOff(locked)
	}
	for name, jobs := range left {
		e.leaveTo(name, jobs)
	}
	for _, jobs := range reading {
		e.work.Go(func() { e.read(jobs, t.marks[jobs[0].record()]) })
	}
}

func (e *engine) succeeded(jobs ...*job) {
	if e.mode == Drain {
		e.mu.Lock()
		for _, j := range jobs {
			delete(e.failures, j.ID)
		}
		e.mu.Unlock()
	}
	e.forget(jobs...)
}
