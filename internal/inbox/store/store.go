// Package store is the inbox's operations on its tables. Each database supplies their
// SQL as a [Dialect], and passes the suite in storetest.
//
// A time is in Unix microseconds on the receiver's Clock, unless it is a lease's, which
// is on the database's.
package store

import "github.com/oncekit/oncekit/internal/db"

// Store is the inbox's tables in one database. It is safe for concurrent use.
type Store struct {
	*db.DB
	dialect Dialect
	sql     *Statements
}

// New returns the store of a database whose tables exist.
func New(d *db.DB, dialect Dialect) *Store { return &Store{d, dialect, dialect.Statements()} }

// Dialect is what a database must supply: the operations that run for every event, each
// in the form that is fastest there, and the text of the rest.
type Dialect interface {
	Statements() *Statements
	// Insert queues the entries that are new, and gives each one's fate. No two share a Ref.
	// If progress is set, it does so together with saving that, or fails with [db.ErrNotOwner].
	Insert(s db.Session, entries []Entry, now int64, progress *Progress) ([]Fate, error)
	// Claim takes rows.
	Claim(s db.Session, c Claim) ([]Row, error)
	// LockMarks reads those of an account's marks that exist and that nobody else has locked.
	LockMarks(s db.Session, account int64, keys []string) (Locked, error)
	// AwaitMarks locks marks whether or not they exist, and waits for them. It fails with
	// [ErrNoAccount] if the account is gone.
	AwaitMarks(s db.Session, account int64, keys []string) (map[string][]byte, error)
	// Record writes r. It fails with [db.ErrNotOwner] unless every row is still the owner's,
	// and with [ErrMarksTaken] if marks that did not exist now do.
	Record(s db.Session, r Record) error
}

// Statements has a database's SQL. Each field's comment gives its arguments, and after
// a colon its columns. An argument named for a lease is a [db.FromNow].
type Statements struct {
	FindAccount   string // vendor, name: AccountColumns
	InsertAccount string // vendor, name, now, lease of 0; gives a new id, and ignores a name that is taken
	ReadAccounts  string // ids: AccountColumns, the highest ref of a sequence or ''
	TakeLease     string // id, runner, lease of 0, lease: AccountColumns
	RenewLease    string // id, runner, lease
	EndLease      string // id, runner, recovered, failure, next_catch_up, failures
	Pause         string // id, until

	Bury      []string // vendor, name; copies the account to oncekit_erased, and then deletes it
	Buried    string   // vendor, name: id
	IsBuried  string   // id: 1
	Purge     []string // id, limit; one for each table, the queue first
	Remains   string   // id: 1 if the queue has a row of it
	Anonymise string   // id

	Undeclared string   // ids, names, lease: those ids that lack one of the names until then
	Declare    string   // ids, names, lease; only for accounts that exist
	Inherit    string   // id, lease; if it has no declaration, copies those of its vendor's account '' as lapsed
	Declared   string   // ids, names: account, each other name, 0; and account, '', paused
	Lapse      []string // lease of 0, lease; deletes what has lapsed and expired, and then marks what has expired

	Heads   string // ids, lease of 0: account, state, the least due, the database's time
	Wake    string // ids, now, limit; Waiting rows that are due
	Expire  string // ids, lease of 0, limit, owner, held ids; Claimed rows whose lease is over
	Busy    string // ids, handlers, recheck, the highest state: 1
	Renew   string // owner, row ids, lease; passes over rows that are locked
	Release string // owner, row ids, lease, stage
	Leave   string // owner, row ids, needs, now, stage
	Crashes string // owner, row id, stage, crashes
	Defer   string // owner, row id, stage, state, due, attempts, outages, failing_since, reason, cause, record
	Owns    string // owner, row id, stage; affects the row, if it is there, and changes nothing
	Finish  string // owner, row id; a row at StageAfter
	Behind  string // account, records, after id, limit: RowColumns of rows that are parked at StageApply

	Marks        string // account, keys: key, data
	MarksBetween string // account, after, before, limit: key, data
	SaveMarks    string // account, key, data
	Sequences    string // account, after ref, limit: ref
	Unapplied    string // account: the refs of sequences at StageApply, in order
	Tasks        string // account: ref, and id if it is Parked or else 0, of those that have failed or are not Claimed
	SweepStep    string // account, from, end, offset: ref
	Sweep        string // account, from, to, cutoff: the refs that it deleted from oncekit_seen, and their event ids
	SweepOutcome string // account, event ids, refs
	Swept        string // account, forgotten, swept

	// A filter is: ids, states, failing (1 only, 0 not, -1 either), least id, greatest id, type, reason, cause, since, until.
	Tally    string // ids: account, pending, failing, parked, in doubt, oldest pending
	Count    string // a filter: count
	Causes   string // a filter: cause, count, oldest
	List     string // a filter, limit, with bodies (0 or 1): ItemColumns
	Pick     string // a filter, limit: id, of rows that it locks and that are not Claimed
	Requeue  string // row ids, now, forget began (0 or 1)
	Conclude string // row ids, outcome, now; inserts their outcomes
	Delete   string // row ids
	Waiting  string // ids, event id, ref: ItemColumns
	Finished string // ids, event id, ref: account, event_id, ref, type, outcome, attempts, reason, received, finished
	Seen     string // ids, event id: account, ref, at
}
