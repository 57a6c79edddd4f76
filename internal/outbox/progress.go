package outbox

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/kit"
)

// spentInARow is how many spent keys are passed over before a wait.
const spentInARow = 16

var (
	errTooOld   = errors.New("it may have been sent, and can no longer be repeated safely")
	errNoResult = errors.New("it awaits a process that has an OnResult")
)

// rules are the pure functions that move a write on.
type rules struct {
	opts      *kit.OutboxOptions
	hasResult bool
	now       int64
}

func (o *Outbox) rules() rules { return rules{&o.cfg.Options, o.cfg.OnResult != nil, o.now()} }

// keyExpired reports whether the key of a write that may have run is no longer trusted. An
// attempt that lies in the future shows a clock that was set back, and so says nothing of its age.
func (r rules) keyExpired(w *store.Write) bool {
	age := r.now - w.SentAt
	return w.SentAt != 0 && (age >= handler.KeyLife.Microseconds() || -age > (day-handler.KeyLife).Microseconds())
}

// afterTry takes w as it was before its intent, which gave it sentAt.
func (r rules) afterTry(w *store.Write, sentAt int64, a *Answer) store.Change {
	c := store.Change{ID: w.ID, From: store.Sending, Progress: w.Progress}
	c.Due = 0
	if a.MayHaveRun {
		c.SentAt = sentAt
	}
	switch a.Verdict {
	case NotStarted:
	case Sent, Refused:
		r.answer(&c, w, a)
	case Outage, Unsettled:
		noteFailure(&c, a.Err)
		c.Stage, c.State, c.Due = store.Retry, kit.StateFailing, backoff(r.opts, r.now, c.Attempts)
	case Spent:
		c.Stage = store.Retry
		c.Successors++
		if !r.keyExpired(w) { // A reply that was stored since says nothing of the key's first life.
			c.SentAt = 0
		}
		if c.Successors%spentInARow == 0 {
			c.Due = backoff(r.opts, r.now, 1)
		}
	case Unknowable:
		noteFailure(&c, a.Err)
		c.Stage, c.State = store.Waiting, kit.StateInDoubt
	}
	return c
}

// answer ends a write, or leaves that to OnResult.
func (r rules) answer(c *store.Change, w *store.Write, a *Answer) {
	reply := a.Reply
	c.Refused = a.Verdict == Refused
	if c.Refused {
		noteFailure(c, a.Err)
		reply.Refusal = c.Reason
	}
	switch {
	case r.hasResult || w.WantsResult:
		c.Stage, c.State = store.Answered, kit.StatePending
		c.Reply, _ = json.Marshal(reply) // It has nothing that could fail.
		if !r.hasResult {
			c.State = kit.StateFailing
			setReason(c, errNoResult.Error())
		}
	case c.Refused:
		c.Stage, c.State = leaving(w, store.Waiting), kit.StateParked
	default:
		r.finish(c, w, kit.StateSent)
	}
}

// leaving returns the stage of a write that gives up its lane, if it has one, on its way to another.
func leaving(w *store.Write, to store.Stage) store.Stage {
	if w.Lane != "" {
		return store.Review
	}
	return to
}

func (r rules) finish(c *store.Change, w *store.Write, state kit.State) {
	c.Stage, c.State, c.Finished, c.Due = leaving(w, store.Done), state, r.now, 0
	if c.Stage == store.Done {
		c.Due = r.now
	}
}

func unchanged(w *store.Write) store.Change {
	return store.Change{ID: w.ID, From: w.Stage, Progress: w.Progress}
}

// afterResult ends a write whose OnResult has succeeded. Refusal is that of its [Reply].
func (r rules) afterResult(w *store.Write, refusal string) store.Change {
	c := unchanged(w)
	if !w.Refused {
		r.finish(&c, w, kit.StateSent)
		return c
	}
	r.finish(&c, w, kit.StateRefused)
	setReason(&c, cmp.Or(refusal, c.Reason))
	return c
}

// afterFailedResult takes a verdict of Outage, Attempt, Parked or InDoubt.
func (r rules) afterFailedResult(w *store.Write, verdict handler.Verdict, err error) store.Change {
	c := unchanged(w)
	noteFailure(&c, err)
	givenUp := verdict == handler.Parked
	if verdict == handler.Attempt {
		c.Faults++
		c.FailingSince = cmp.Or(c.FailingSince, r.now)
		givenUp = r.now-c.FailingSince >= handler.Patience.Microseconds()
		if r.opts.MaxAttempts > 0 {
			givenUp = c.Faults >= int64(r.opts.MaxAttempts)
		}
	}
	switch {
	case verdict == handler.InDoubt:
		c.Stage, c.State, c.Due = store.Waiting, kit.StateInDoubt, 0
	case givenUp:
		c.Stage, c.State, c.Due = store.Waiting, kit.StateParked, 0
	default:
		c.State, c.Due = kit.StateFailing, backoff(r.opts, r.now, c.Attempts)
	}
	return c
}

func noteFailure(c *store.Change, err error) {
	c.Attempts++
	setReason(c, handler.Reason(err))
}

func setReason(c *store.Change, reason string) { c.Reason, c.Cause = reason, handler.Cause(reason) }
