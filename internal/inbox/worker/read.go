package worker

import (
	"context"
	"errors"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
)

// read reads for the jobs of one lane, which stays closed meanwhile, so that this process's
// events cannot make the read stale.
func (e *engine) read(jobs []*job, marks []byte) {
	tasks := make([]account.Task, len(jobs))
	for i, j := range jobs {
		tasks[i] = j.task
	}
	a := jobs[0].account
	err := jobs[0].lane.queue.reads.do(e.stopping, func() error {
		if err := a.Paused(); err != nil {
			return err
		}
		err := handler.Call(e.stopping, e.HandlerTimeout, func(ctx context.Context) error {
			return tasks[0].(account.Reader).Read(ctx, marks, tasks)
		})
		a.Obey(e.working, err)
		return err
	})
	if handler.TimedOut(err) { // The API was slow, which is no fault of the event's.
		err = handler.Transient(errors.New(err.Error()))
	}
	for ; err != nil && len(jobs) > 0 && e.stopping.Err() == nil; jobs = jobs[1:] {
		e.fail(jobs[0], handler.Failure{Err: err})
	}
	e.giveBack(jobs, false)
}
