package inbox

import (
	"context"
	"errors"
	"sync/atomic"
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

type phase int

const (
	beginning phase = iota
	locking
	running
	finishing
)

// attempt is one transaction.
type attempt struct {
	batch []*job
	phase phase
	// ran counts the jobs whose Apply has succeeded, and next has their answers.
	ran            atomic.Int32
	next           []Next
	marks, changed map[store.MarkKey][]byte
}

func (e *engine) try(a *attempt) (err error) {
	limit := e.cfg.HandlerTimeout
	if len(a.batch) > 1 {
		limit = min(limit, sharedTimeout)
	}
	ctx, cancel := context.WithTimeout(e.stopping, store.Timeout)
	defer cancel()
	tx, err := e.store.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() {
		// A rollback that fails shows that the handler's error was a lost connection.
		if lost := tx.End(); lost != nil && e.store.Parallel() && a.phase == running && !cutShort(err) {
			err = Blameless(err)
		}
	}()

	a.phase = locking
	keys := keySet{}
	for _, j := range a.batch {
		keys.add(j.Account, j.keys)
	}
	ctx, cancel = context.WithTimeout(e.stopping, limit)
	defer cancel()
	tx.Within(ctx)
	if len(a.batch) == 1 { // It alone may run for longer than a lease.
		err = tx.Pin(e.owner, a.batch[0].ID)
	}
	if err == nil {
		a.marks, err = tx.LockMarks(keys.list())
	}
	if err != nil {
		return errors.Join(err, ctx.Err())
	}

	a.phase = running
	started := time.Now()
	err = e.guard(withConn(e.working, tx.Conn), limit, func(ctx context.Context) error { return e.runTasks(ctx, tx, a, started) })
	e.mu.Lock()
	e.cost = (e.cost + time.Since(started)/time.Duration(max(a.ran.Load(), 1)) + 2) / 2
	e.mu.Unlock()
	if err != nil && tx.Ended() { // It may have committed, so it must not run again.
		return Park(store.ErrEnded)
	} else if err != nil {
		return err
	}

	a.phase = finishing
	ctx, cancel = context.WithTimeout(e.working, store.Timeout)
	defer cancel()
	tx.Within(ctx)
	return e.commitAttempt(tx, a)
}

// cutShort reports a statement that its context ended, for which pgx closes the connection.
func cutShort(err error) bool {
	return errors.Is(err, errTimedOut) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// runTasks stops early if the batch turns out slower than it was sized for.
func (e *engine) runTasks(ctx context.Context, tx *store.Tx, a *attempt, started time.Time) error {
	a.changed = make(map[store.MarkKey][]byte, len(a.marks))
	for _, j := range a.batch {
		next, err := j.task.Apply(ctx, Txn{tx.SQL, j.Account, a.marks, a.changed})
		if err == nil {
			err = tx.Alive()
		}
		if err != nil {
			return err
		}
		a.next = append(a.next, next)
		if a.ran.Add(1); ctx.Err() != nil || time.Since(started) > 2*e.batchTime() {
			break
		}
	}
	return nil
}

func (e *engine) commitAttempt(tx *store.Tx, a *attempt) error {
	finish := store.Finish{Owner: e.owner, Now: e.now(), Marks: a.changed}
	for i, next := range a.next {
		switch next {
		case Done:
			finish.Done = append(finish.Done, &a.batch[i].Row)
		case ThenAfter:
			finish.Staged = append(finish.Staged, &a.batch[i].Row)
		case ThenRead:
		}
	}
	err := tx.Finish(finish)
	if err == nil {
		err = tx.Commit()
	}
	if err != nil && !e.store.Rejected(err) {
		return Blameless(err)
	}
	return err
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
