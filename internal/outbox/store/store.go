// Package store declares the operations that the outbox needs of a database. Each
// database's package implements them in its own SQL, and package outboxtest checks it.
// Times are Unix microseconds.
package store

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// Store is the outbox's tables.
type Store interface {
	Accounts
	Intake
	Sender
	Operator
}

// Accounts are the operations on accounts.
type Accounts interface {
	// Now returns the database's time.
	Now(s db.Session) (int64, error)
	// AddAccount stores an account under this id, unless its name is taken.
	AddAccount(s db.Session, id int64, vendor, name string) error
	// FindAccounts returns those of the accounts that are stored.
	FindAccounts(s db.Session, vendor string, names []string) ([]Account, error)
	// StartErasing ends an account's lease, and turns its new writes away. It records
	// the id for good in oncekit_erased, negated so that it is none of a receiver's.
	StartErasing(s db.Session, account int64) error
	// Erased reports whether StartErasing was called for an id.
	Erased(s db.Session, account int64) (bool, error)
	// EraseSome deletes up to limit rows of each of an account's tables, and returns their number.
	EraseSome(s db.Session, account int64, limit int) (int64, error)
	// DeleteAccount waits for the transactions that have queued to an account, and deletes its own row.
	DeleteAccount(s db.Session, account int64) error
}

// Intake are the operations that run in a caller's transaction, at any isolation level.
type Intake interface {
	// TryInsert is Insert for use outside Protect. It may give up, and report false.
	TryInsert(s db.Session, e *Entry) (bool, error)
	// Protect runs fn, and leaves the transaction usable if one of its statements fails.
	Protect(s db.Session, fn func() error) error
	// Insert queues a write, and reports false if its Ref is taken or its account is gone.
	// A lane's writes stand in the order in which their transactions commit.
	Insert(s db.Session, e *Entry) (bool, error)
	// Current returns the write that a Ref now names, in an account that is not being erased.
	Current(s db.Session, account int64, ref string) (Write, bool, error)
	// Replace frees the Ref of a write that was refused or discarded, and reports whether it did.
	// A refusal that was parked is finished.
	Replace(s db.Session, id, now int64) (bool, error)
	// Recall returns the value of a Name, or "".
	Recall(s db.Session, account int64, name string) (string, error)
}

// Sender are the operations of sending. Those after Lease follow it in its transaction.
type Sender interface {
	// Due returns those of the accounts that have work, in one statement. Answered writes count only if results is set.
	Due(ctx context.Context, accounts []int64, now int64, results bool) ([]Due, error)
	// Hasten makes the accounts' probes due, and if writes is set their writes that wait for a time too.
	Hasten(s db.Session, accounts []int64, writes bool) error
	// Save applies changes, and returns how many still fitted.
	Save(s db.Session, changes []Change) (int64, error)
	// Unfinished reports whether the session sees a write that has not ended.
	Unfinished(s db.Session, id int64) (bool, error)

	// Lease makes owner the account's only sender for length, and reports whether it could. Unless
	// take is set, owner must have been so without a break. Taking never waits for another sender.
	Lease(s db.Session, account, owner int64, length time.Duration, take bool) (Lease, bool, error)
	// Release ends the lease.
	Release(s db.Session, account int64) error
	// SetBreaker stores the state of an outage.
	SetBreaker(s db.Session, account int64, b Breaker) error
	// Remember stores a Name.
	Remember(s db.Session, account int64, n Name) error
	// Review settles up to limit writes in stage Review, and returns the lane of each.
	Review(s db.Session, account int64, limit int) ([]string, error)
	// Promote makes the first write of each of the lanes Ready, unless the lane has a head already.
	Promote(s db.Session, account int64, lanes []string) (int64, error)
	// Next returns, whole and in order, up to limit writes of a stage that are due, and are not among
	// except. Of those due at once, it may pass over the ids up to after.
	Next(s db.Session, account int64, stage Stage, now, after int64, except []int64, limit int) ([]Write, error)
	// NextProbe returns, whole, the due write in Retry that has failed least. If exposed is set, it must have a SentAt.
	NextProbe(s db.Session, account, now int64, exposed bool) ([]Write, error)
	// SentSince reports whether a write in Retry has a SentAt after since.
	SentSince(s db.Session, account, since int64) (bool, error)
	// Intend moves writes that Next or NextProbe gave to Sending, and gives now to those with no SentAt.
	Intend(s db.Session, ids []int64, now int64) error
}

// Operator are the operations behind kit.Operator, and the sweep.
type Operator interface {
	// Stats returns a row for each of the accounts that is stored and is not being erased.
	Stats(s db.Session, accounts []int64) ([]Stats, error)
	// Lookup returns the writes with a Ref, newest first.
	Lookup(s db.Session, accounts []int64, ref string) ([]Write, error)
	// Find returns up to limit unfinished writes that match f, by rising id from after. If
	// lock is set, they stay as they are until the transaction ends.
	Find(s db.Session, f Filter, after int64, limit int, lock bool) ([]Write, error)
	// Body returns a write's body.
	Body(s db.Session, id int64) ([]byte, error)
	// Count returns how many unfinished writes match f.
	Count(s db.Session, f Filter) (int64, error)
	// Causes returns the largest groups among the unfinished writes that match f.
	Causes(s db.Session, f Filter, limit int) ([]Cause, error)
	// Sweep deletes up to limit of the accounts' writes that were finished before a time.
	Sweep(s db.Session, accounts []int64, before int64, limit int) (int64, error)
}
