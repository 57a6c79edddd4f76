package doorloom

import (
	"context"
	"database/sql"
	"iter"
	"net/http"

	"github.com/oncekit/oncekit/internal/inbox"
)

// ReceiverOptions tunes a [Receiver]. A zero field takes its default:
//
//	Workers        int           // on PostgreSQL: the pool's size less one, up to 16; 8 if it has no limit
//	HandlerTimeout time.Duration // 30 s: one run of a handler
//	MaxAttempts    int           // 12: the failures that park an event
//	MinWait        time.Duration // 1 s: the first backoff, with jitter
//	MaxWait        time.Duration // 10 min: the longest
//	Retention      time.Duration // 30 days, at least 7: how long a finished event's id is kept
//	PollInterval   time.Duration // 500 ms: how often to look for other replicas' events
//	MaxInFlight    int           // 2,048: deliveries waiting for their commit; more get 503
//	SkipMigrations bool          // leave the tables to your own tool; see Schema
type ReceiverOptions = inbox.Options

// Schema returns the SQL that takes the oncekit_ tables of a "postgres" or
// "sqlite" database from a schema version, 0 for none, to the current one. The
// doorloom and birp packages share the tables.
func Schema(database string, from int) (string, error) { return inbox.Schema(database, from) }

// Park wraps a handler's error so that its event is parked at once, with no retry.
func Park(err error) error { return inbox.Park(err) }

// RawConn gives fn the driver's connection of the transaction that a handler's
// ctx came with: a *stdlib.Conn for pgx. The *sql.Tx may not be used inside fn.
func RawConn[C any](ctx context.Context, fn func(conn C) error) error { return inbox.RawConn(ctx, fn) }

// Handler returns the webhook endpoint of the account with that name, and
// follows it when it is replaced. It answers 404 while there is none.
func (r *Receiver) Handler(account string) http.Handler { return r.inbox.Handler(account) }

// Remove stops serving an account. Its events and marks stay stored, and events
// that are already claimed may still apply.
func (r *Receiver) Remove(account string) { r.inbox.Remove(account) }

// Run applies events and catches accounts up until ctx ends. It then finishes the
// work in flight, leaves no goroutine and returns nil. It outlasts failures of
// the database and the vendor. Deliveries are stored whether or not it runs.
func (r *Receiver) Run(ctx context.Context) error { return r.inbox.Run(ctx) }

// Drain applies every pending event now, those that await a retry included, and
// returns the errors of those that failed. It is for tests and batch jobs, and
// does not need Run.
func (r *Receiver) Drain(ctx context.Context) error { return r.inbox.Drain(ctx) }

// Tx runs fn in a transaction, and commits if it returns nil. On SQLite it takes
// its turn with the receiver's writes, so it never meets SQLITE_BUSY. A handler
// must use its own transaction instead.
func (r *Receiver) Tx(ctx context.Context, fn func(ctx context.Context, tx *sql.Tx) error) error {
	return r.inbox.Tx(ctx, fn)
}

// Stats is the state of one account, across all replicas unless it says otherwise.
// As JSON, its names are in snake case, and the age is oldest_pending_ns.
//
//	Account           string
//	Pending           int64         // events not yet finished or parked
//	OldestPending     time.Duration // the age of the oldest
//	Parked            int64
//	SignatureFailures int64         // in this process
//	LastCatchUp       time.Time     // when a catch-up last succeeded
//	CatchUpError      string        // why the latest one failed, if it did
//	Cursor            int64         // the sequence up to which nothing is missing
//	CursorLag         int64         // how far the highest sequence seen is beyond it
//	Missed            int64         // sequences that the listing passed without an event
type Stats = inbox.Stats

// Stats returns each account's state, in order of name.
func (r *Receiver) Stats(ctx context.Context) ([]Stats, error) { return r.inbox.Stats(ctx) }

// ParkedEvent is an event that is no longer tried:
//
//	ID         int64  // for Retry and Discard
//	Account    string
//	EventID    string // the vendor's; empty if it has none
//	Reason     string
//	Attempts   int
//	ReceivedAt time.Time
//	Committed  bool   // its change is committed, and only After failed
//	Body       []byte // as received; it may hold personal data
type ParkedEvent = inbox.ParkedEvent

// ErrNotParked is an id that names no parked event of the receiver's accounts.
var ErrNotParked = inbox.ErrNotParked

// Parked yields the parked events, oldest first. The loop may retry or discard them.
func (r *Receiver) Parked(ctx context.Context) iter.Seq2[ParkedEvent, error] {
	return r.inbox.Parked(ctx)
}

// Retry queues a parked event again. It is ordered afresh, so it undoes nothing newer.
func (r *Receiver) Retry(ctx context.Context, id int64) error { return r.inbox.Retry(ctx, id) }

// Discard ends a parked event without applying it. A repeat of it is still a duplicate.
func (r *Receiver) Discard(ctx context.Context, id int64) error { return r.inbox.Discard(ctx, id) }
