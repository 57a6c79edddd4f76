package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

const (
	// maxOutageWait bounds the backoff of failures that use up no attempt.
	maxOutageWait = time.Minute
	// minPollWait keeps a storm of failures from becoming one of polls.
	minPollWait = 20 * time.Millisecond
)

// fail hands a job back to the queue as its failure deserves, and returns its new state.
func (e *engine) fail(j *job, f handler.Failure) kit.State {
	if f.Class == db.Unclassified {
		f.Class = e.Store.Classify(f.Err)
	}
	f.Outages = j.Outages
	switch verdict := handler.Blame(f); {
	case verdict == handler.Lost:
		e.forget(j)
		return kit.StateRerun
	case verdict == handler.Committed:
		return e.committedByHandler(j, f.Err)
	case verdict == handler.Attempt && e.pastDeadline():
		e.release([]*job{j}, 0)
		return kit.StateRerun
	default:
		return e.postpone(j, verdict, f.Err)
	}
}

// charge counts a failure against a row, and returns where it goes and for how long.
func charge(row *store.Row, verdict handler.Verdict, o *kit.ReceiverOptions, now int64) (store.State, time.Duration) {
	switch verdict {
	case handler.InDoubt:
		return store.InDoubt, 0
	case handler.Outage:
		row.Outages++
		return store.Waiting, timing.Backoff(o.MinWait, min(o.MaxWait, maxOutageWait), row.Outages)
	default:
	}
	row.Attempts++
	if row.FailingSince == 0 {
		row.FailingSince = now
	}
	spent := now-row.FailingSince >= handler.Patience.Microseconds()
	if o.MaxAttempts > 0 {
		spent = row.Attempts >= o.MaxAttempts
	}
	if spent || verdict == handler.Parked {
		return store.Parked, 0
	}
	return store.Waiting, timing.Backoff(o.MinWait, o.MaxWait, row.Attempts)
}

func (e *engine) postpone(j *job, verdict handler.Verdict, cause error) kit.State {
	now, reason := e.Now(), handler.Reason(cause)
	state, wait := charge(&j.Row, verdict, &e.ReceiverOptions, now)
	wait += handler.RetryAfter(cause)
	err := e.Store.Defer(e.working, e.owner, &j.Row, store.Deferral{
		State: state, Due: now + wait.Microseconds(), Reason: reason, Cause: handler.Cause(reason), Record: j.record(),
	})
	if err != nil {
		e.lose(j, err)
		return kit.StateRerun
	}
	defer e.forget(j)
	e.report(j, cause)
	log := j.account.Log.With("event_id", j.EventID, "attempts", j.Attempts, "reason", reason)
	if panicked, ok := errors.AsType[*handler.Panic](cause); ok {
		log = log.With("stack", string(panicked.Stack))
	}
	switch state {
	case store.InDoubt:
		log.Error("event parked", "in_doubt", true)
		return kit.StateInDoubt
	case store.Parked:
		log.Error("event parked")
		return kit.StateParked
	default:
	}
	log.Warn("event failed; will try again", "wait", wait)
	e.pollIn(max(wait, minPollWait))
	return kit.StateFailing
}

// committedByHandler deals with a job that its handler committed, and that is therefore done.
// If the handler then failed, its change may be incomplete, and a parked row says so.
func (e *engine) committedByHandler(j *job, cause error) kit.State {
	defer e.forget(j)
	e.report(j, cause)
	e.pollIn(0) // It may be owed an After.
	reason := handler.Reason(cause)
	if ended, _ := errors.AsType[handler.EndedError](cause); ended.Returned == nil {
		j.account.Log.Error("event applied, but its handler committed the transaction itself", "event_id", j.EventID)
		return kit.StateApplied
	}
	entry := store.Entry{
		Account: j.Account, Ref: fmt.Sprint(store.EndedRefs, j.ID), EventID: j.EventID, Type: j.Type, Payload: j.Payload,
		Stage: store.StageNone, Reason: "what it wrote before it failed is committed, and it is not run again: " + reason,
	}
	_, err := e.Store.Accept([]store.Entry{entry}, e.Now())
	j.account.Log.Error("event parked", "event_id", j.EventID, "reason", entry.Reason, "error", err)
	return kit.StateParked
}

// report keeps a job's failure for Drain to return.
func (e *engine) report(j *job, err error) {
	if e.mode != Drain {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failures[j.ID] = fmt.Errorf("account %q, event %q: %w", j.account.Name, j.EventID, err)
}

// lose lets go of a job whose row could not be written. The row is claimed again when its
// lease runs out, unless another process has it.
func (e *engine) lose(j *job, err error) {
	if !errors.Is(err, db.ErrNotOwner) {
		e.errorLog.Do(func() {
			j.account.Log.Warn("database failed; the event will be tried again", "event_id", j.EventID, "error", err)
		})
		if e.mode != Forever {
			e.stop(err)
		}
	}
	e.forget(j)
}
