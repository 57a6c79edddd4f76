package handler

import (
	"errors"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/kit"
)

const (
	// Patience is how long work is retried for failures of its own, unless the caller has set MaxAttempts.
	Patience = 3 * 24 * time.Hour
	// KeyLife is how long an idempotency key is trusted: an hour less than DOOLAE keeps one.
	KeyLife = 23 * time.Hour
	// maxDisconnects is how often the same work may lose its connection before that counts as its own doing.
	maxDisconnects = 3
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

type transientError struct{ error }

func (t transientError) Unwrap() error { return t.error }

// Transient marks err, unless it is nil, as an outage of something that the work needs.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

// IsOutage reports whether err is marked [Transient], or is a call to a vendor that may succeed later.
func IsOutage(err error) bool {
	call, isCall := errors.AsType[*kit.Error](err)
	return (isCall && call.Transient) || errors.As(err, new(transientError))
}

// RetryAfter returns the wait that a vendor asked for in err, or 0.
func RetryAfter(err error) time.Duration {
	if call, ok := errors.AsType[*kit.Error](err); ok {
		return call.RetryAfter
	}
	return 0
}

// Phase is how far a transaction had come.
type Phase int

const (
	// Running is the user's code. It is also the phase of work outside a transaction.
	Running Phase = iota
	// Preparing is the SDK's own statements, before a handler.
	Preparing
	// Committing follows the last handler.
	Committing
)

// Failure is all that is known of one.
type Failure struct {
	Err   error
	Phase Phase
	// Class is the database's view of Err.
	Class db.Class
	// Shared is set if other work was in the same transaction.
	Shared bool
	// Disconnected is set if the transaction could not be rolled back.
	Disconnected bool
	// Ending says whether the handler ended the transaction, and Committed whether that committed it.
	Ending    db.Ending
	Committed bool
	// Outages counts the work's earlier failures that were not its own.
	Outages int
}

// Verdict is what follows a failure.
type Verdict int

const (
	// Rerun runs the work again as it was. No handler of its own has failed.
	Rerun Verdict = iota
	// RerunAlone runs it again in a transaction of its own, where a failure is surely its fault.
	RerunAlone
	// Outage retries it after a backoff, for as long as it takes.
	Outage
	// Attempt retries it after a backoff, and counts towards parking it.
	Attempt
	// Parked leaves it to a person.
	Parked
	// InDoubt leaves it to a person, and to no retry: it may have had its effect.
	InDoubt
	// Committed is work that its handler committed, with the record that it is done.
	Committed
	// Lost is work that another process has taken over.
	Lost
)

// Blame is the one rule for what follows a failure.
func Blame(f Failure) Verdict {
	switch {
	case f.Committed:
		return Committed
	case f.Ending == db.EndedBySQL:
		return InDoubt
	case errors.Is(f.Err, db.ErrNotOwner) && f.Shared:
		return RerunAlone
	case errors.Is(f.Err, db.ErrNotOwner):
		return Lost
	case f.Phase == Preparing, errors.Is(f.Err, ErrOverran):
		return Rerun
	case f.Shared && !errors.Is(f.Err, errAbandoned):
		return RerunAlone
	case errors.Is(f.Err, ErrEnded), errors.As(f.Err, new(parkError)):
		return Parked
	case f.Phase == Committing && f.Class != db.Rejected:
		return Outage
	case errors.Is(f.Err, errTimedOut):
		return Attempt
	case f.Disconnected && (f.Outages >= maxDisconnects || db.CutShort(f.Err)):
		return Attempt
	case f.Disconnected, f.Class.Transient(), IsOutage(f.Err):
		return Outage
	}
	return Attempt
}
