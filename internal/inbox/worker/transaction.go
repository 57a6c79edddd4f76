package worker

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"sync"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// transaction is one try at a batch.
type transaction struct {
	e     *engine
	batch []*job
	steps []step
	now   int64
	// marks has the batch's, with the changes so far. Those in stored exist, and those in busy are another's.
	marks        map[string][]byte
	stored, busy map[string]bool

	// observing guards the steps' ends, which a handler that is given up on may outlive.
	observing sync.Mutex
}

// step is what a job has come to.
type step struct {
	account.Decision
	// locked is set if another transaction has its record, and err if it could not be decided.
	locked bool
	err    error

	end   func(kit.Ending)
	ended bool
}

// ends reports whether the step takes its row out of its stage.
func (s *step) ends() bool { return s.Outcome != "" }

func newTransaction(e *engine, batch []*job) *transaction {
	return &transaction{e: e, batch: batch, steps: make([]step, len(batch))}
}

func (t *transaction) run() handler.Result {
	e := t.e
	return handler.Batch{Size: len(t.batch), Timeout: e.timeout(), Record: t.record, Recorded: t.recorded, Handler: t.handler}.Run(e.stopping, e.Store.DB)
}

func (t *transaction) lock(s db.Session) error {
	keys := map[string]bool{}
	for _, j := range t.batch {
		for _, key := range j.keys {
			keys[key] = true
		}
	}
	locked, err := t.e.Store.LockMarks(s, t.batch[0].Account, slices.Collect(maps.Keys(keys)))
	t.marks, t.busy, t.stored, t.now = locked.Marks, locked.Busy, make(map[string]bool, len(keys)), t.e.Now()
	for key := range t.marks {
		t.stored[key] = true
	}
	return err
}

// record decides some of the jobs, and writes what they come to.
func (t *transaction) record(s db.Session, from, to int) error {
	if from == 0 {
		if err := t.lock(s); err != nil {
			return err
		}
	}
	txn := account.Txn{Marks: t.marks, Changed: make(map[string]bool, to-from)}
	r := store.Record{Account: t.batch[0].Account, Owner: t.e.owner, Now: t.now}
	for i := from; i < to; i++ {
		j, step := t.batch[i], &t.steps[i]
		step.locked = slices.ContainsFunc(j.keys, func(key string) bool { return t.busy[key] })
		if step.locked {
			continue
		}
		step.Decision, step.err = j.decide(txn)
		if step.err != nil {
			step.Decision = account.Decision{}
		}
		if step.Handle != nil && j.record() != "" && !t.stored[j.record()] { // Only marks that exist can be locked.
			txn.Changed[j.record()] = true
		}
		addStep(&r, j, step)
	}
	for _, key := range slices.Sorted(maps.Keys(txn.Changed)) { // The order keeps two transactions from deadlocking.
		mark := store.Mark{Key: key, Data: append([]byte{}, t.marks[key]...)}
		if t.stored[key] {
			r.Changed = append(r.Changed, mark)
		} else {
			r.Created, t.stored[key] = append(r.Created, mark), true
		}
	}
	return t.e.Store.Record(s, r)
}

func addStep(r *store.Record, j *job, step *step) {
	switch {
	case !step.ends():
		r.Kept = append(r.Kept, j.ID)
		return
	case step.After != "":
		r.Staged = append(r.Staged, store.Staged{ID: j.ID, Needs: step.After, Note: step.Note})
	default:
		r.Done = append(r.Done, store.Done{ID: j.ID, Outcome: step.Outcome})
	}
	for _, f := range step.FollowUps {
		task := store.Task{EventID: f.ID, Type: f.Type, Trace: j.Trace, Payload: f.Payload}
		if f.After != "" {
			task.Stage, task.Needs, task.Record = store.StageAfter, f.After, j.record()
			r.Tasks = slices.DeleteFunc(r.Tasks, func(older store.Task) bool { return task.Record != "" && older.Record == task.Record })
		}
		r.Tasks = append(r.Tasks, task)
	}
}

// recorded judges by the first step from i on that ends. With none, no handler has run.
func (t *transaction) recorded(s db.Session, i int) (bool, error) {
	for ; i < len(t.steps); i++ {
		if t.steps[i].ends() {
			owns, err := t.e.Store.Owns(s, t.e.owner, &t.batch[i].Row)
			return !owns && err == nil, err
		}
	}
	return true, nil
}

func (t *transaction) handler(i int) func(context.Context, *sql.Tx) error {
	step := &t.steps[i]
	switch {
	case step.err != nil:
		return func(context.Context, *sql.Tx) error { return step.err }
	case step.Handle == nil || t.e.Observer == nil:
		return step.Handle
	}
	return func(ctx context.Context, tx *sql.Tx) error { return step.Handle(t.observe(ctx, i), tx) }
}

func (t *transaction) observe(ctx context.Context, i int) context.Context {
	t.observing.Lock()
	defer t.observing.Unlock()
	if j := t.batch[i]; !t.steps[i].ended {
		ctx, t.steps[i].end = j.account.Observe(ctx, kit.StepApply, j.EventID, j.Type, j.Trace)
	}
	return ctx
}

// end tells the Observer, once, what came of a job. It is not told of one that neither ran a handler nor ended.
func (t *transaction) end(i int, state kit.State, err error) {
	if t.e.Observer == nil {
		return
	}
	t.observing.Lock()
	defer t.observing.Unlock()
	j, step := t.batch[i], &t.steps[i]
	if step.end == nil && !step.ended && state != kit.StateRerun {
		_, step.end = j.account.Observe(t.e.working, kit.StepApply, j.EventID, j.Type, j.Trace)
	}
	if step.end != nil && !step.ended {
		step.end(kit.Ending{State: state, Err: err})
	}
	step.ended = true
}
