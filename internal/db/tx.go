package db

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Tx is a write transaction. On SQLite it holds the write lock.
type Tx struct {
	Session
	SQL  *sql.Tx
	Conn *sql.Conn
	// OnEnd, if set, runs once the connection is free.
	OnEnd func()
	// abort interrupts a commit or a rollback that waits for a server. It is nil if there is none.
	abort func()
}

// NewTx begins a transaction on conn, which is then the Tx's to close. The transaction
// outlives ctx, so that database/sql never rolls it back under a running handler.
func NewTx(ctx context.Context, conn *sql.Conn, d Dialect, isolation sql.IsolationLevel) (tx *Tx, err error) {
	tx = &Tx{Conn: conn}
	if d.Concurrent() {
		tx.SQL, tx.abort, err = beginOnServer(ctx, conn, isolation)
	} else { // SQLite's drivers start a goroutine for each statement whose context can end.
		tx.SQL, err = conn.BeginTx(context.WithoutCancel(ctx), &sql.TxOptions{Isolation: isolation})
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	tx.Session = Session{Ctx: ctx, On: tx.SQL, Dialect: d, Prepared: map[string]*sql.Stmt{}}
	return tx, nil
}

func beginOnServer(ctx context.Context, conn *sql.Conn, isolation sql.IsolationLevel) (*sql.Tx, func(), error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	tx, err := conn.BeginTx(life, &sql.TxOptions{Isolation: isolation})
	if !stop() && err == nil { // ctx ended just as it began, and has doomed it.
		_ = tx.Rollback()
		err = ctx.Err()
	}
	if err != nil {
		cancel()
	}
	return tx, cancel, err
}

// Commit commits, or gives up when the context of the statements ends.
func (tx *Tx) Commit() error {
	if tx.abort != nil {
		defer context.AfterFunc(tx.Ctx, tx.abort)()
	}
	return tx.SQL.Commit()
}

// End rolls back unless tx was committed, and frees its connection. It returns the
// error of a rollback that failed.
func (tx *Tx) End() error {
	if tx.abort != nil {
		defer tx.abort()
		defer time.AfterFunc(Timeout, tx.abort).Stop()
	}
	err := tx.SQL.Rollback()
	_ = tx.Conn.Close()
	if tx.OnEnd != nil {
		tx.OnEnd()
	}
	if errors.Is(err, sql.ErrTxDone) {
		return nil
	}
	return err
}

// Ended reports whether the Commit or Rollback of tx.SQL has been called.
func (tx *Tx) Ended() bool { return Ended(tx.SQL) }

// Ended reports whether the Commit or Rollback of tx has been called.
func Ended(tx *sql.Tx) bool {
	// Binding a statement is the one way to ask database/sql that costs no round trip.
	return errors.Is(tx.StmtContext(context.Background(), &sql.Stmt{}).Close(), sql.ErrTxDone) //nolint:sqlclosecheck // Close gives the answer.
}

// InTx runs fn in a transaction, and commits if it returns nil.
func InTx(ctx context.Context, d Dialect, p Purpose, fn func(*Tx) error) error {
	tx, err := d.Begin(ctx, p)
	if err != nil {
		return err
	}
	defer func() { _ = tx.End() }()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Guard keeps handlers from harming each other, and the SDK, through their transaction.
// Until Enter, the transaction is ready for the SDK's own statements, which wait only
// briefly for a lock.
type Guard interface {
	// BlocksCommit reports whether Enter can make a handler's commit fail.
	BlocksCommit() bool
	// Enter comes before handlers run. If blockCommit is set, only Close allows a commit again.
	Enter(s Session, blockCommit bool) error
	// Leave follows each handler, with its error. It undoes the handler's change of
	// schema or role, and reports whether the handler has ended the transaction.
	Leave(s Session, handlers error) (Ending, error)
	// Close comes before the SDK's commit.
	Close(s Session) error
}

// Ending is whether, and how, a handler has ended its transaction.
type Ending int

const (
	// NotEnded is a transaction that is still the one that was begun.
	NotEnded Ending = iota
	// EndedCleanly is one that was ended, with no statement after that.
	EndedCleanly
	// EndedBySQL is one that was ended by a statement. Any that followed committed by themselves.
	EndedBySQL
)

type connKey struct{}

// Context returns ctx with the transaction's connection, for [ConnOf].
func (tx *Tx) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, connKey{}, tx.Conn)
}

// ConnOf returns the connection of the transaction that ctx came with, or nil.
func ConnOf(ctx context.Context) *sql.Conn {
	conn, _ := ctx.Value(connKey{}).(*sql.Conn)
	return conn
}
