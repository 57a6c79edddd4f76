package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// querier is a pool or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// session runs statements for the length of one operation.
type session struct {
	ctx     context.Context
	q       querier
	dialect dialect
	// prepared holds the statements that are already bound to q.
	prepared map[string]*sql.Stmt
}

// statement is ready to run: through stmt if it is set, and otherwise as text.
type statement struct {
	ctx  context.Context
	text string
	stmt *sql.Stmt
	args []any
}

func (s session) exec(query string, args ...any) (changed int64, err error) {
	var result sql.Result
	if st := s.dialect.statement(s, query, args); st.stmt != nil {
		result, err = st.stmt.ExecContext(st.ctx, st.args...)
	} else {
		result, err = s.q.ExecContext(st.ctx, st.text, st.args...)
	}
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s session) query(query string, args ...any) (*sql.Rows, error) {
	st := s.dialect.statement(s, query, args)
	if st.stmt != nil {
		return st.stmt.QueryContext(st.ctx, st.args...)
	}
	return s.q.QueryContext(st.ctx, st.text, st.args...)
}

// scanWhile hands each row to next, until it returns false.
func scanWhile[T any](s session, fields func(*T) []any, next func(T) bool, query string, args ...any) (err error) {
	rows, err := s.query(query, args...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	var row T
	for places := fields(&row); rows.Next(); {
		if err = rows.Scan(places...); err != nil || !next(row) {
			break
		}
	}
	return errors.Join(err, rows.Err())
}

func scanAll[T any](s session, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	err = scanWhile(s, fields, func(row T) bool {
		all = append(all, row)
		return true
	}, query, args...)
	return all, err
}

// only scans a row of one column.
func only[T any](value *T) []any { return []any{value} }

// Tx is a write transaction. On SQLite it holds the write lock.
type Tx struct {
	session
	SQL  *sql.Tx
	Conn *sql.Conn
	// abort interrupts a commit or a rollback, and release lets the next writer in.
	abort, release func()
}

// purpose is what a transaction is for.
type purpose int

const (
	forApplication purpose = iota
	forBookkeeping
	forAccepting
)

// newTx waits for a connection under ctx. The transaction outlives ctx, so that
// database/sql never rolls it back under a running handler.
func newTx(ctx context.Context, db *sql.DB, d dialect, isolation sql.IsolationLevel) (*Tx, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	tx, err := conn.BeginTx(life, &sql.TxOptions{Isolation: isolation})
	if !stop() && err == nil { // ctx ended just as it began, and has doomed it.
		_ = tx.Rollback()
		err = ctx.Err()
	}
	if err != nil {
		cancel()
		_ = conn.Close()
		return nil, err
	}
	return &Tx{session{ctx, tx, d, map[string]*sql.Stmt{}}, tx, conn, cancel, func() {}}, nil
}

// Within bounds the statements that follow by ctx.
func (tx *Tx) Within(ctx context.Context) { tx.ctx = ctx }

// Commit commits, or gives up when the context of the statements ends.
func (tx *Tx) Commit() error {
	defer context.AfterFunc(tx.ctx, tx.abort)()
	return tx.SQL.Commit()
}

// End rolls back unless tx was committed, and frees its connection. It returns
// the error of a rollback that failed.
func (tx *Tx) End() error {
	defer time.AfterFunc(Timeout, tx.abort).Stop()
	err := tx.SQL.Rollback()
	_ = tx.Conn.Close()
	tx.abort()
	tx.release()
	if errors.Is(err, sql.ErrTxDone) {
		return nil
	}
	return err
}

func inTx(ctx context.Context, db *sql.DB, d dialect, p purpose, fn func(*Tx) error) error {
	tx, err := d.begin(ctx, db, p)
	if err != nil {
		return err
	}
	defer func() { _ = tx.End() }()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// inOwnTx runs fn in a transaction that has only the inbox's statements.
func inOwnTx(ctx context.Context, db *sql.DB, d dialect, fn func(*Tx) error) error {
	return inTx(ctx, db, d, forBookkeeping, func(tx *Tx) error {
		if err := d.own(tx); err != nil {
			return err
		}
		return fn(tx)
	})
}

// Begin starts a transaction that handlers may run in. It waits under ctx.
func (s *Store) Begin(ctx context.Context) (*Tx, error) { return s.begin(ctx, s.db, forApplication) }

// InTx runs the application's fn in a transaction, and commits if it returns nil.
func (s *Store) InTx(ctx context.Context, fn func(*Tx) error) error {
	return inTx(ctx, s.db, s.dialect, forApplication, fn)
}

// ErrEnded is a transaction that a handler has committed or rolled back.
var ErrEnded = errors.New("a handler may not commit or roll back its transaction")

// Ended reports whether the transaction's Commit or Rollback has been called.
func (tx *Tx) Ended() bool {
	// Binding a statement is the one way to ask database/sql that costs no round trip.
	return errors.Is(tx.SQL.StmtContext(context.Background(), &sql.Stmt{}).Close(), sql.ErrTxDone) //nolint:sqlclosecheck // Close gives the answer.
}

// Alive fails if a handler has ended the transaction without saying so.
func (tx *Tx) Alive() error {
	if tx.Ended() {
		return ErrEnded
	}
	return tx.dialect.alive(tx)
}
