package account

import (
	"context"
	"database/sql"
	"net/http"
	"slices"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// Source is one account at a vendor.
type Source interface {
	// Verify checks a delivery's signature.
	Verify(header http.Header, body []byte) error
	// Identify reads what deduplication needs. An error refuses the delivery.
	Identify(header http.Header, body []byte) (Identity, error)
	// Decode reads a stored payload: an event, or a task that the vendor's package made. An error parks it.
	Decode(payload []byte, isTask bool) (Task, error)
}

// Identity tells one event from another: by Sequence if it has one, or else by ID, or else by its bytes.
type Identity struct {
	ID       string
	Sequence int64
	// Type is for the operator.
	Type string
	// Ignore answers the delivery without storing it.
	Ignore bool
}

// Task is a decoded payload. Only one goroutine uses it at a time.
type Task interface {
	// Keys names the marks that Decide uses. Tasks of one account that have the same first
	// key are of one record, and never apply at the same time.
	Keys() []string
	// Decide says what the task comes to, given its marks, and saves their new state. It runs
	// none of the user's code. It is called again if its transaction is lost.
	Decide(Txn) (Decision, error)
	// After runs at least once, outside any transaction, with the Note of the Decision that asked for it.
	After(ctx context.Context, note []byte) error
}

// Decision is what a [Task] comes to. It either has an Outcome, or sets one of Read and LeaveTo.
type Decision struct {
	// Outcome is applied, stale or unhandled.
	Outcome kit.State
	// Handle, if set, runs the user's handlers.
	Handle func(context.Context, *sql.Tx) error
	// After, if set, names the handler for which [Task.After] is then owed, with Note.
	After string
	Note  []byte
	// FollowUps are queued in the same transaction.
	FollowUps []FollowUp

	// Read has [Reader.Read] run, and the task then decided again.
	Read bool
	// LeaveTo leaves the task to a replica that has this handler. No marks may have been saved.
	LeaveTo string
}

// FollowUp is a task that a [Decision] gives rise to.
type FollowUp struct {
	// Payload goes to [Source.Decode]. ID and Type are for the operator.
	Payload  []byte
	ID, Type string
	// After, if set, names a handler, and makes this a task of which only [Task.After] runs.
	// Such tasks of one record run one at a time, and a newer one replaces those that are not
	// under way. One that was under way may still be retried, so it must check that it is the newest.
	After string
}

// Reader is a Task that may ask to read.
type Reader interface {
	// Read runs outside any transaction, for all the waiting tasks of one record, its own
	// included. Marks is the record's, as committed before the read began.
	Read(ctx context.Context, marks []byte, waiting []Task) error
}

// Replaceable is a Task that something newer can make pointless. If it is parked, it then ends as stale.
type Replaceable interface {
	// Pointless must stay true, whatever is applied later. What it saves is dropped.
	Pointless(Txn) bool
}

// Repairable is a Task whose After must not take effect after that of a newer one.
type Repairable interface {
	// Repair returns the task that puts things right if its After has run on after another
	// replica took it over, as one that was frozen does. The result may not set After.
	Repair() (FollowUp, error)
}

// Ranked is a Task that depends on those queued before it. In one process, it starts only
// once the earlier tasks of any other rank have left. Rank 0 neither waits nor is waited for.
type Ranked interface{ Rank() int }

// Txn is one account's marks, which are locked.
type Txn struct {
	// Marks has what is stored, with the changes so far, and Changed the keys of those changes.
	Marks   map[string][]byte
	Changed map[string]bool
	// Elsewhere has the handlers that this replica lacks, and that a live one has declared.
	Elsewhere []string
}

// Get returns the marks under key, which are empty if there are none.
func (t Txn) Get(key string) []byte { return t.Marks[key] }

// Wanted reports whether another live replica has a handler that this one lacks.
func (t Txn) Wanted(handler string) bool { return slices.Contains(t.Elsewhere, handler) }

// Save replaces the marks under key, as JSON, when the transaction commits.
func Save[T any](t Txn, key string, marks *T) error {
	data, err := wire.Save(marks)
	if err == nil {
		t.Marks[key], t.Changed[key] = data, true
	}
	return err
}

// Edit locks marks in the application's transaction, and saves what edit puts.
func (a *Account) Edit(ctx context.Context, tx kit.Tx, keys []string, edit func(Txn) error) error {
	session, err := a.Store.Join(ctx, tx)
	if err != nil {
		return err
	}
	return a.Store.EditMarks(session, a.ID, keys, func(marks map[string][]byte) (changed []store.Mark, err error) {
		txn := Txn{Marks: marks, Changed: map[string]bool{}}
		err = edit(txn)
		for key := range txn.Changed {
			changed = append(changed, store.Mark{Key: key, Data: marks[key]})
		}
		return changed, err
	})
}
