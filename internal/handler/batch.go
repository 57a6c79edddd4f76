package handler

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

const (
	// MaxBatch is the most items that share a transaction.
	MaxBatch = 256
	// sharedTimeout bounds a transaction that items share. The one that overruns it gets
	// the full time-out in a transaction of its own.
	sharedTimeout = time.Second
)

var (
	// ErrEnded is a transaction that a handler has committed or rolled back.
	ErrEnded = errors.New("a handler may not commit or roll back its transaction")
	// ErrOverran is a batch that was rolled back, to be run in smaller ones.
	ErrOverran = errors.New("the batch took longer than it was sized for")
)

// Budget is the time that a batch is sized to take. Where transactions take turns, it is
// what a delivery may have to wait.
func Budget(d db.Dialect) time.Duration {
	if d.Concurrent() {
		return 20 * time.Millisecond
	}
	return 5 * time.Millisecond
}

// BatchSize returns how many items fit the Budget, if each takes cost.
func BatchSize(d db.Dialect, cost time.Duration) int {
	return min(max(int(Budget(d)/max(cost, 1)), 1), MaxBatch)
}

// Batch is items of one account, whose handlers run in one transaction.
//
// The record that an item is done is written before its handler runs. So whatever a
// handler commits includes that record, and the SDK's statements never meet a handler's
// settings. Where a handler's commit can be made to fail, all the records go first, at once.
type Batch struct {
	Size int
	// Timeout bounds one item's handlers.
	Timeout time.Duration
	// Record writes that items from up to to are done. It fails with [db.ErrNotOwner]
	// unless they are all still the caller's, which is what makes a change commit once.
	Record func(s db.Session, from, to int) error
	// Recorded reports whether the session sees the record of item i.
	Recorded func(s db.Session, i int) (bool, error)
	// Handler returns the user's code for an item that has been recorded, or nil if it has none.
	Handler func(i int) func(context.Context, *sql.Tx) error
}

// Result is what came of a [Batch].
type Result struct {
	// Ran counts the items whose handlers succeeded. If Err is nil they are committed,
	// and the rest are untouched. If the Phase is Running, item Ran is the one that failed.
	Ran int
	// Cost is what an item took of the Budget, on average, for [BatchSize]. It is 0 if that is not known.
	Cost time.Duration
	Failure
}

// transaction is one run of a Batch. A handler that ignores its context may outlive it.
type transaction struct {
	Batch
	d     *db.DB
	tx    *db.Tx
	guard db.Guard
	began time.Time

	ran, phase, ending atomic.Int64
	// spent is the time of the work that is done once for each item.
	spent atomic.Int64
}

// Run runs the batch. It waits for a connection under ctx, and sees the rest through.
func (b Batch) Run(ctx context.Context, d *db.DB) Result {
	t := &transaction{Batch: b, d: d}
	r := Result{Failure: Failure{Shared: b.Size > 1}}
	t.phase.Store(int64(Preparing))
	r.Disconnected, r.Err = t.run(ctx)
	r.Ran, r.Phase, r.Ending = int(t.ran.Load()), Phase(t.phase.Load()), db.Ending(t.ending.Load())
	r.Cost, r.Class = t.cost(r.Ran), d.Classify(r.Err)
	if r.Ending != db.NotEnded {
		// If this cannot be read, the caller's next write finds that the item is no longer its own.
		_ = d.Read(context.WithoutCancel(ctx), func(s db.Session) (err error) {
			r.Committed, err = b.Recorded(s, r.Ran)
			return err
		})
	}
	return r
}

// cost stretches the Budget where a transaction is itself slow, as on a distant or busy server.
// Otherwise batches would shrink, each item would bear more of that time, and they would shrink again.
func (t *transaction) cost(ran int) time.Duration {
	const maxStretch = 5
	spent, budget := time.Duration(t.spent.Load()), Budget(t.d)
	stretch := 1.0
	if t.d.Concurrent() {
		stretch = min(max(3*float64(time.Since(t.began)-spent)/float64(budget), 1), maxStretch)
	}
	return min(time.Duration(float64(spent)/float64(max(ran, 1))/stretch), budget)
}

func (t *transaction) run(ctx context.Context) (disconnected bool, err error) {
	leave, err := t.d.Occupy(ctx)
	if err != nil {
		return false, err
	}
	defer leave()
	t.began = time.Now()
	limit := t.Timeout
	if t.Size > 1 {
		limit = min(limit, sharedTimeout)
	}
	if err := t.begin(ctx, limit); err != nil {
		return false, err
	}
	ctx = context.WithoutCancel(ctx)
	// The handlers' context outlives the rollback: ending it under rows that were left open would cost the connection.
	handlers, cancel := context.WithTimeoutCause(t.tx.Context(ctx), limit, errTimedOut)
	defer cancel()
	defer func() { disconnected = t.tx.End() != nil && t.d.Concurrent() }()

	s := t.tx.Session
	s.Ctx, cancel = context.WithTimeout(ctx, t.Timeout+grace)
	defer cancel()
	if err := await(handlers, limit, t.Timeout+grace, func(ctx context.Context) error { return t.runItems(ctx, s) }); err != nil {
		return false, err
	}
	t.tx.Ctx, cancel = context.WithTimeout(ctx, db.Timeout)
	defer cancel()
	return false, t.commit()
}

func (t *transaction) begin(ctx context.Context, limit time.Duration) (err error) {
	ctx, cancel := t.d.Promptly(ctx)
	defer cancel()
	if t.tx, err = t.d.Begin(ctx, db.ForApplication); err != nil {
		return err
	}
	if t.guard, err = t.d.Guard(t.tx, limit); err != nil {
		_ = t.tx.End()
	}
	return err
}

// runItems stops early if the batch turns out slower than it was sized for.
func (t *transaction) runItems(ctx context.Context, s db.Session) error {
	step, started := 1, time.Now()
	defer func() { t.spent.Store(int64(time.Since(started))) }()
	if t.guard.BlocksCommit() {
		step = t.Size
	}
	for from := 0; from < t.Size; from += step {
		if from > 0 && (ctx.Err() != nil || time.Since(started) > 2*Budget(t.d)) {
			break
		}
		if err := t.prepare(s, from, from+step); err != nil {
			return err
		}
		if from == 0 {
			started = time.Now()
		}
		for i := from; i < from+step; i++ {
			if i > from && time.Since(started) > min(t.Timeout, sharedTimeout)/2 {
				return ErrOverran
			}
			if err := t.runItem(ctx, s, i); err != nil {
				return err
			}
			t.ran.Add(1)
		}
	}
	return nil
}

func (t *transaction) prepare(s db.Session, from, to int) error {
	t.phase.Store(int64(Preparing))
	if t.d.Concurrent() {
		var cancel context.CancelFunc
		s.Ctx, cancel = t.d.Promptly(s.Ctx)
		defer cancel()
	}
	if err := t.Record(s, from, to); err != nil {
		return err
	}
	if err := t.guard.Enter(s, to-from > 1); err != nil {
		return err
	}
	t.phase.Store(int64(Running))
	return nil
}

func (t *transaction) runItem(ctx context.Context, s db.Session, i int) (err error) {
	handle := t.Handler(i)
	if handle == nil {
		return nil
	}
	defer func() {
		ending, lost := t.leave(s, i, err)
		t.ending.Store(int64(ending))
		if ending != db.NotEnded {
			err = EndedError{err}
		}
		if db.CutShort(lost) { // That deadline was not the handler's.
			lost = errors.New("the database did not answer")
		}
		err = cmp.Or(err, lost)
	}()
	defer Recover(&err)
	return handle(ctx, t.tx.SQL)
}

func (t *transaction) leave(s db.Session, i int, handlers error) (db.Ending, error) {
	if t.d.Concurrent() {
		var cancel context.CancelFunc
		s.Ctx, cancel = t.d.Promptly(s.Ctx)
		defer cancel()
	}
	ending, err := t.guard.Leave(s, handlers)
	if err != nil && t.tx.Ended() {
		if t.d.Concurrent() { // What it set for the session has outlived the transaction.
			s.On = t.tx.Conn
			_, _ = t.guard.Leave(s, nil)
		}
		return db.EndedCleanly, nil
	}
	if ending != db.NotEnded || err != nil || t.guard.BlocksCommit() {
		return ending, err
	}
	recorded, err := t.Recorded(s, i)
	if err == nil && !recorded { // It rolled back, and began another.
		return db.EndedBySQL, nil
	}
	return db.NotEnded, err
}

func (t *transaction) commit() error {
	t.phase.Store(int64(Committing))
	if err := t.guard.Close(t.tx.Session); err != nil {
		return err
	}
	return t.tx.Commit()
}

// EndedError is [ErrEnded], with what the handler then returned.
type EndedError struct{ Returned error }

func (e EndedError) Error() string {
	if e.Returned == nil {
		return ErrEnded.Error()
	}
	return ErrEnded.Error() + ": " + e.Returned.Error()
}

// Is matches [ErrEnded].
func (EndedError) Is(target error) bool { return target == ErrEnded }
