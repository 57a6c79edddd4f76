package inbox

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/internal/transport"
)

const (
	// maxOutageWait bounds the backoff of failures that use up no attempt.
	maxOutageWait = time.Minute
	// minPollWait keeps a storm of failures from becoming one of polls.
	minPollWait = 20 * time.Millisecond
)

type parkError struct{ error }

func (p parkError) Unwrap() error { return p.error }

// Park marks err as one that retrying will not mend.
func Park(err error) error {
	if err == nil {
		err = errors.New("parked by its handler")
	}
	return parkError{err}
}

type blamelessError struct{ error }

func (b blamelessError) Unwrap() error { return b.error }

// Blameless marks err as no fault of the event's.
func Blameless(err error) error {
	if err == nil {
		return nil
	}
	return blamelessError{err}
}

func isOutage(err error) bool { return errors.As(err, new(blamelessError)) || transport.Outage(err) }

// fail hands a job back to the queue, for a later attempt or parked.
func (e *engine) fail(j *job, err error) {
	if errors.Is(err, store.ErrNotOwner) {
		e.forget(j)
		return
	}
	park := errors.As(err, new(parkError))
	var wait time.Duration
	if !park && (isOutage(err) || e.store.Passing(err)) {
		j.Waits++
		wait = timing.Backoff(e.cfg.MinWait, min(e.cfg.MaxWait, maxOutageWait), j.Waits)
	} else {
		j.Attempts++
		wait, park = timing.Backoff(e.cfg.MinWait, e.cfg.MaxWait, j.Attempts), park || j.Attempts >= e.cfg.MaxAttempts
	}
	due, reason := e.after(wait), reasonOf(err)
	if park {
		due = store.Never
	}
	if err := e.store.Defer(e.working, e.owner, &j.Row, due, reason); err != nil {
		e.lose(j, err)
		return
	}

	log := j.account.Log.With("event_id", j.EventID, "attempts", j.Attempts, "reason", reason)
	if panicked, ok := errors.AsType[*panicError](err); ok {
		log = log.With("stack", string(panicked.stack))
	}
	if park {
		log.Error("event parked")
	} else {
		log.Warn("event failed; will try again", "wait", wait)
		e.pollIn(max(wait, minPollWait))
		signal(e.woken)
	}
	if e.draining {
		e.mu.Lock()
		e.failures[j.ID] = fmt.Errorf("account %q, event %q: %w", j.account.Name, j.EventID, err)
		e.mu.Unlock()
	}
	e.forget(j)
}

// lose lets go of a job whose row could not be written. The row is claimed
// again when its lease runs out, unless another process has it.
func (e *engine) lose(j *job, err error) {
	if !errors.Is(err, store.ErrNotOwner) {
		j.account.Log.Warn("database failed; the event will be tried again", "event_id", j.EventID, "error", err)
		if e.draining {
			e.stop(err)
		}
	}
	e.forget(j)
}

// reasonOf returns text that both databases can store.
func reasonOf(err error) string {
	return strings.ReplaceAll(strings.ToValidUTF8(fmt.Sprintf("%.2000s", cmp.Or(err.Error(), "an error with no text")), "?"), "\x00", "?")
}
