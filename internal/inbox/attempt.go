package inbox

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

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
