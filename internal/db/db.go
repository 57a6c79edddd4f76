// Package db is the database layer that the inbox and the outbox share: statements,
// transactions, classes of error and migrations. It links no driver.
//
// All that is particular to a database, its SQL included, is in a folder below this
// one, which package known lists. Stored times are Unix microseconds.
package db

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"
)

// Timeout bounds each piece of the SDK's own work on the database.
const Timeout = 10 * time.Second

// DB is a pool with its dialect. It is safe for concurrent use.
type DB struct {
	Dialect
	pool *sql.DB
	// bookkeeping bounds the connections that the SDK's own work takes, however many jobs end at once.
	bookkeeping Semaphore
	room        *room
	timeouts    timeouts
	detached    atomic.Pointer[sharedDeadline]
}

// New joins a pool and its dialect.
func New(pool *sql.DB, d Dialect) *DB {
	return &DB{Dialect: d, pool: pool, bookkeeping: make(Semaphore, 4), room: roomOf(pool)}
}

// Dialect is what a database must supply, beside its stores.
type Dialect interface {
	// Name is the database's name as Schema takes it.
	Name() string
	// Concurrent reports whether write transactions can overlap.
	Concurrent() bool
	// Classify says what an error means.
	Classify(err error) Class

	// Bind readies a statement and its arguments, which may be []int64 or []string.
	Bind(s Session, query string, args []any) Statement
	// Begin starts a write transaction.
	Begin(ctx context.Context, p Purpose) (*Tx, error)
	// View runs fn, which only reads, and may run it again.
	View(ctx context.Context, fn func(Session) error) error
	// Commit runs fn, and may run it again. See [DB.Atomic].
	Commit(ctx context.Context, p Purpose, fn func(Session) error) error
	// Guard readies a new transaction for handlers that may take up to limit.
	Guard(tx *Tx, limit time.Duration) (Guard, error)

	// Version returns the schema's version, or 0 if there are no tables.
	Version(s Session) (int, error)
	// LockSchema keeps other migrations out until tx ends. It waits only briefly.
	LockSchema(tx *Tx) error
}

// Purpose is what a transaction is for.
type Purpose int

const (
	// ForApplication has the database's default isolation and settings.
	ForApplication Purpose = iota
	// ForBookkeeping has only the SDK's statements. It is read committed, and the
	// server ends it if the process stops using it.
	ForBookkeeping
	// ForDelivery is bookkeeping that a sender waits for. It goes first where writers take turns.
	ForDelivery
)

// Class is what an error says about trying again.
type Class int

const (
	// Unclassified did not come from the database.
	Unclassified Class = iota
	// Rejected is the database's refusal of what was asked, such as a failed constraint.
	Rejected
	// Contended lost a race for a lock.
	Contended
	// Unavailable is a database that is full, shutting down or read-only.
	Unavailable
)

// Transient reports whether the same statement may succeed later.
func (c Class) Transient() bool { return c >= Contended }

// CutShort reports a statement that its context ended. PostgreSQL's drivers may then close the
// connection, and SQLite may roll the transaction back.
func CutShort(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// ErrNotOwner means that another process has taken over, or finished, what was claimed.
var ErrNotOwner = errors.New("another process has taken over")

// Owned returns [ErrNotOwner] unless a statement changed the rows that it should have.
func Owned(changed int64, err error, want int) error {
	if err == nil && changed != int64(want) {
		return ErrNotOwner
	}
	return err
}

// Read runs fn, which only reads, and may run it again.
func (d *DB) Read(ctx context.Context, fn func(Session) error) error {
	return d.inTurn(ctx, func(ctx context.Context) error { return d.View(ctx, fn) })
}

// Peek runs fn, which only reads, outside any transaction and ahead of other bookkeeping.
// It suits a statement whose plan cannot go wrong.
func (d *DB) Peek(ctx context.Context, fn func(Session) error) error {
	ctx, cancel := d.Promptly(ctx)
	defer cancel()
	if d.Concurrent() {
		return d.Commit(ctx, ForBookkeeping, fn)
	}
	return d.View(ctx, fn)
}

// Write runs the SDK's own statements in one transaction.
func (d *DB) Write(ctx context.Context, fn func(Session) error) error {
	return d.inTurn(ctx, func(ctx context.Context) error {
		return InTx(ctx, d, ForBookkeeping, func(tx *Tx) error { return fn(tx.Session) })
	})
}

// Atomic runs fn, and may run it again. Where transactions overlap, each of its
// statements commits by itself, so that a process which freezes holds no lock.
// Elsewhere they share a transaction.
func (d *DB) Atomic(ctx context.Context, fn func(Session) error) error {
	return d.inTurn(ctx, func(ctx context.Context) error { return d.Commit(ctx, ForBookkeeping, fn) })
}

// Tx runs the application's fn in a transaction, and commits if it returns nil.
func (d *DB) Tx(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	return InTx(ctx, d, ForApplication, func(tx *Tx) error { return fn(tx.Context(ctx), tx.SQL) })
}

// inTurn counts the wait for a turn towards the Timeout.
func (d *DB) inTurn(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := d.bookkeeping.Acquire(ctx); err != nil {
		return err
	}
	defer d.bookkeeping.Release()
	return fn(ctx)
}

// Change runs one statement through [DB.Write], and returns the number of rows that it changed.
func (d *DB) Change(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = d.Write(ctx, func(s Session) error {
		changed, err = s.Exec(query, args...)
		return err
	})
	return changed, err
}

// Select runs one query through [DB.Read]. For each row, fields gives the places to scan into.
func Select[T any](ctx context.Context, d *DB, fields func(*T) []any, query string, args ...any) (rows []T, err error) {
	err = d.Read(ctx, func(s Session) error {
		rows, err = All(s, fields, query, args...)
		return err
	})
	return rows, err
}

// Semaphore admits as many holders as its capacity.
type Semaphore chan struct{}

// Acquire waits for a place, or for the end of ctx.
func (s Semaphore) Acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Release gives a place back.
func (s Semaphore) Release() { <-s }
