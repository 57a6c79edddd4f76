package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// outsideWidth is how many reads, and how many Afters, an account has under way at once.
const outsideWidth = 8

var errKeyExpired = errors.New("its After first began over 23 hours ago, so an idempotency key that it used may have expired")

func (e *engine) runAfter(j *job) {
	switch {
	case slices.Contains(j.elsewhere, j.Needs):
		e.leaveTo(j.Needs, []*job{j})
		return
	case !slices.Contains(e.Handlers, j.Needs):
		e.fail(j, handler.Failure{Err: fmt.Errorf("it is owed to %s, which no live replica has", j.Needs)})
		return
	}
	leave, ok := e.enter(j)
	if !ok {
		return
	}
	ctx, end := j.account.Observe(e.working, kit.StepAfter, j.EventID, j.Type, j.Trace)
	err := errKeyExpired
	if store.IsTask(j.Ref) || j.Began == 0 || e.Now()-j.Began <= handler.KeyLife.Microseconds() {
		err = handler.Call(ctx, e.timeout(), func(ctx context.Context) error { return j.task.After(ctx, j.Note) })
	}
	leave()
	switch {
	case errors.Is(err, errKeyExpired):
		end(kit.Ending{State: e.postpone(j, handler.InDoubt, err), Err: err})
	case err != nil:
		state := e.fail(j, handler.Failure{Err: err})
		end(kit.Ending{State: state, Err: err})
		if state == kit.StateRerun {
			e.repair(j)
		}
	default:
		end(kit.Ending{})
		e.finishAfter(j)
	}
}

func (e *engine) finishAfter(j *job) {
	if err := e.Store.Finish(e.working, e.owner, j.ID); err != nil {
		e.repair(j)
		e.lose(j, err)
		return
	}
	if store.IsTask(j.Ref) { // A newer one of its record may have been waiting for it.
		e.mu.Lock()
		e.expect(queueID{j.Account, store.Owed}, j.Received)
		e.mu.Unlock()
	}
	e.succeeded(j)
}

// repair follows an After that has run, of a row that may since have passed to another replica.
// It tries until the database answers, since only this process knows of the need.
func (e *engine) repair(j *job) {
	task, ok := j.task.(account.Repairable)
	if !ok || !store.IsTask(j.Ref) {
		return
	}
	followUp, err := task.Repair()
	if err != nil {
		j.account.Log.Error("could not queue a repair", "error", err)
		return
	}
	entries := []store.Entry{{Account: j.Account, Ref: store.TaskRefs, EventID: followUp.ID, Type: followUp.Type, Payload: followUp.Payload}}
	for {
		_, err := e.Store.Accept(entries, e.Now())
		if err == nil || e.stopping.Err() != nil {
			e.Announce(j.Account, 0)
			return
		}
		e.databaseFailed(err)
	}
}
