package inbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

const (
	// maxCrashes is how often an event may take the process down while it runs alone.
	maxCrashes = 4
	// grace is how long a handler has to notice its time-out.
	grace = time.Second
)

var (
	errTimedOut  = errors.New("timed out")
	errAbandoned = fmt.Errorf("%w, and ignored its context", errTimedOut)
	errCrashed   = errors.New("the process died each time that it ran this event")
)

// guard runs the user's code with a context that ends after limit. It turns a
// panic into an error, and gives up on code that outlasts the HandlerTimeout.
func (e *engine) guard(ctx context.Context, limit time.Duration, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errTimedOut)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine")
		defer func() { done <- err }()
		defer recovered(&err)
		err = fn(ctx)
	}()
	giveUp := time.NewTimer(e.cfg.HandlerTimeout + grace)
	defer giveUp.Stop()
	select {
	case <-giveUp.C:
		return errAbandoned
	case err := <-done:
		if err != nil && errors.Is(context.Cause(ctx), errTimedOut) {
			return fmt.Errorf("%w after %s: %w", errTimedOut, limit, err)
		}
		return err
	}
}

type panicError struct {
	value string
	stack []byte
}

func (p *panicError) Error() string { return "panic: " + p.value }

func recovered(err *error) {
	if value := recover(); value != nil {
		*err = &panicError{fmt.Sprint(value), debug.Stack()}
	}
}

// enter comes before a job's handlers run, and returns what must follow them.
//
// Nothing can record a crash afterwards, so for a job that was held when a
// process died, one is counted for just as long as its handlers run. From the
// second, the job runs with no other beside it, so that the next death is surely
// its own. If the count cannot be written, enter lets go of the job and reports false.
func (e *engine) enter(j *job) (leave func(), ok bool) {
	unlock := e.solo.RUnlock
	if j.Crashes > 1 {
		e.solo.Lock()
		unlock = e.solo.Unlock
	} else {
		e.solo.RLock()
	}
	if j.Crashes == 0 {
		return unlock, true
	}
	if err := e.store.SetCrashes(e.working, e.owner, &j.Row, j.Crashes+1); err != nil {
		unlock()
		e.lose(j, err)
		return nil, false
	}
	return func() {
		unlock()
		// This fails, harmlessly, if the row has finished or moved on.
		_ = e.store.SetCrashes(e.working, e.owner, &j.Row, j.Crashes)
	}, true
}
