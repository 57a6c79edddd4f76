package store

import (
	"errors"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/kit"
)

// ErrMarksTaken means that another transaction has made marks that did not exist when they were locked.
var ErrMarksTaken = errors.New("another transaction has the record")

// Record is the inbox's part of a transaction in which one account's handlers run.
type Record struct {
	Account, Owner, Now int64
	// Changed are marks that were locked, and Created those that did not exist.
	Changed, Created []Mark
	// Done rows leave the queue, and Staged rows become Owed. Either way an event's outcome is kept.
	Done   []Done
	Staged []Staged
	// Kept rows are only locked.
	Kept []int64
	// Tasks are queued.
	Tasks []Task
}

// Done is a row with its outcome: applied, stale or unhandled.
type Done struct {
	ID      int64
	Outcome kit.State
}

// Staged is a row that is applied, and that a handler must still see outside the transaction.
type Staged struct {
	ID    int64
	Needs string
	Note  []byte
}

// Task is work that applying a row gives rise to.
type Task struct {
	Stage                       Stage
	Needs, EventID, Type, Trace string
	// Record orders tasks at StageAfter. One replaces the others of its record that are not Claimed.
	Record  string
	Payload []byte
}

// Record writes r in a handler's transaction. See [Dialect.Record].
func (s *Store) Record(q db.Session, r Record) error { return s.dialect.Record(q, r) }
