// Package store holds all of the inbox's SQL. What differs between PostgreSQL
// and SQLite is behind [dialect]. Times are Unix microseconds.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// Store is the inbox's tables in one database. It is safe for concurrent use.
type Store struct {
	db *sql.DB
	dialect
	// chores bounds the connections that bookkeeping takes, however many jobs end at once.
	chores chan struct{}
}

// dialect is what a database must supply. Shared statements are written for
// PostgreSQL, and a dialect translates them.
type dialect interface {
	// Name is the database's name as [Schema] takes it.
	Name() string
	// Workers is the default number of transactions that apply at once.
	Workers(maxOpenConns int) int
	// Parallel reports whether write transactions can overlap.
	Parallel() bool

	// begin starts a write transaction.
	begin(ctx context.Context, db *sql.DB, p purpose) (*Tx, error)
	// read runs fn, which only reads, and may run it again.
	read(ctx context.Context, db *sql.DB, fn func(session) error) error
	// statement binds a shared statement and its arguments to a session.
	statement(s session, query string, args []any) statement
	// own readies tx for the inbox's statements, after which no handler may run in it.
	own(tx *Tx) error
	// alive fails if a handler has ended tx without saying so.
	alive(tx *Tx) error
	// lockSchema keeps other migrations out until tx ends.
	lockSchema(tx *Tx) error
	hasSchema(s session) (bool, error)
	// ready is called once the tables exist.
	ready(ctx context.Context, db *sql.DB) error

	accept(ctx context.Context, db *sql.DB, fn func(session) error) error
	// insert queues the entries that are new, and returns those whose Ref is
	// known under another event id. No two entries share a Ref.
	insert(s session, entries []Entry, now int64) (clashes []Entry, err error)
	due(ctx context.Context, db *sql.DB, accounts []int64, now int64) ([]int64, error)
	claim(tx *Tx, c Claim) ([]Row, error)
	lockMarks(s session, keys []MarkKey) (map[MarkKey][]byte, error)
	saveMarks(s session, marks map[MarkKey][]byte) error

	// refused reports whether the database itself turned down a statement, and
	// if so whether for a passing reason, such as a lock or a full disk.
	refused(err error) (refused, passing bool)
}

// Open recognises the database and checks its schema, which it creates or
// upgrades if migrate is set.
func Open(ctx context.Context, db *sql.DB, migrate bool) (*Store, error) {
	if db == nil {
		return nil, errors.New("DB is required")
	}
	d, err := recognise(ctx, db)
	if err != nil {
		return nil, err
	}
	s := &Store{db, d, make(chan struct{}, 4)}
	if err := s.checkSchema(ctx, migrate); err != nil {
		return nil, err
	}
	return s, d.ready(ctx, db)
}

// recognise asks the database, not the driver's type, so that wrapped drivers work.
func recognise(ctx context.Context, db *sql.DB) (dialect, error) {
	var one int
	// lib/pq, which takes no slices as arguments, fails here too.
	notPostgres := db.QueryRowContext(ctx, `SELECT cardinality($1::bigint[]) WHERE version() LIKE 'PostgreSQL%'`, []int64{1}).Scan(&one)
	if notPostgres == nil {
		return postgres{}, nil
	}
	lite, err := openSQLite(ctx, db)
	if !errors.Is(err, errNotSQLite) {
		return lite, err
	}
	if err := db.PingContext(ctx); err != nil {
		return nil, fmt.Errorf("cannot reach the database: %w", err)
	}
	return nil, fmt.Errorf("unsupported database (driver %T): use SQLite through modernc.org/sqlite or PostgreSQL through pgx: %w",
		db.Driver(), notPostgres)
}

// Passing reports whether err is the database's refusal for a passing reason.
func (s *Store) Passing(err error) bool {
	_, passing := s.refused(err)
	return passing
}

// Rejected reports whether err is the database's refusal of what was asked,
// such as a failed constraint, as against a lock, a full disk or a lost connection.
func (s *Store) Rejected(err error) bool {
	refused, passing := s.refused(err)
	return refused && !passing
}

// Timeout bounds each piece of the inbox's own database work.
const Timeout = 10 * time.Second

// chore runs fn in its turn. The wait counts towards the Timeout.
func (s *Store) chore(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	if err := acquire(ctx, s.chores); err != nil {
		return err
	}
	defer func() { <-s.chores }()
	return fn(ctx)
}

// write runs the inbox's own statements in one transaction.
func (s *Store) write(ctx context.Context, fn func(*Tx) error) error {
	return s.chore(ctx, func(ctx context.Context) error { return inOwnTx(ctx, s.db, s.dialect, fn) })
}

// change runs one statement, and returns the number of rows that it changed.
func (s *Store) change(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = s.write(ctx, func(tx *Tx) error {
		changed, err = tx.exec(query, args...)
		return err
	})
	return changed, err
}

// collect runs one query. For each row, fields gives the places to scan into.
func collect[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) (rows []T, err error) {
	err = s.chore(ctx, func(ctx context.Context) error {
		return s.read(ctx, s.db, func(q session) error {
			rows, err = scanAll(q, fields, query, args...)
			return err
		})
	})
	return rows, err
}
