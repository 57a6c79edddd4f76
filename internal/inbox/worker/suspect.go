package worker

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

// enter comes before a job's handlers run, and returns what must follow them.
//
// Nothing can record a crash afterwards, so for a suspect one is counted for just as long as
// its handlers run. Suspects run one at a time, so that none is charged with another's crash.
// If the job cannot run now, enter lets go of it and reports false.
func (e *engine) enter(j *job) (leave func(), ok bool) {
	if j.Crashes < store.SuspectCrashes {
		return func() {}, true
	}
	ctx, cancel := context.WithTimeout(e.stopping, time.Second)
	defer cancel()
	if e.suspect.Acquire(ctx) != nil {
		e.release([]*job{j}, lockedWait)
		return nil, false
	}
	if err := e.Store.SetCrashes(e.working, e.owner, &j.Row, j.Crashes+1); err != nil {
		e.suspect.Release()
		e.lose(j, err)
		return nil, false
	}
	return func() {
		defer e.suspect.Release()
		// This fails, harmlessly, if the row has finished or moved on.
		_ = e.Store.SetCrashes(e.working, e.owner, &j.Row, j.Crashes)
	}, true
}
