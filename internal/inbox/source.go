package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/wire"
)

// Source is one account at a vendor.
type Source interface {
	// Verify checks a delivery's signature.
	Verify(header http.Header, body []byte) error
	// Identify reads what deduplication needs. An error refuses the delivery.
	Identify(header http.Header, body []byte) (Identity, error)
	// Decode reads a stored payload: an event, or a task that Recover made. An
	// error parks it.
	Decode(payload []byte, isTask bool) (Task, error)
	// Recover queues what webhooks may have missed.
	Recover(ctx context.Context, r *Recovery) error
}

// Identity tells one event from another: by Sequence if it has one, or else by
// ID, or else by its bytes.
type Identity struct {
	ID       string
	Sequence int64
	// Ignore answers the delivery without storing it.
	Ignore bool
}

// Task is a decoded payload. Only one goroutine uses it at a time.
type Task interface {
	// Keys names the marks that Apply uses. Tasks of one account that have the
	// same first key never apply at the same time.
	Keys() []string
	// Apply runs the handlers in txn. It is run again if txn is lost.
	Apply(ctx context.Context, txn Txn) (Next, error)
	// After runs at least once, outside any transaction, if Apply asked for it.
	After(ctx context.Context) error
}

// Reader is a Task whose Apply may ask to read.
type Reader interface {
	// Read runs outside any transaction, for all the waiting tasks of one key,
	// its own included. Marks is that key's, as committed before the read began.
	Read(ctx context.Context, marks []byte, waiting []Task) error
}

// Next is what follows Apply, once its transaction is committed.
type Next int

const (
	// Done ends the task.
	Done Next = iota
	// ThenAfter runs After.
	ThenAfter
	// ThenRead runs Read and then Apply again. No handler may have run.
	ThenRead
)

// Txn is one account's view of a transaction in which its marks are locked.
type Txn struct {
	SQL            *sql.Tx
	account        int64
	marks, changed map[store.MarkKey][]byte
}

// Get returns the marks under key, which are empty if there are none.
func (t Txn) Get(key string) []byte { return t.marks[store.MarkKey{Account: t.account, Key: key}] }

// Save replaces the marks under key, as JSON, when the transaction commits.
func Save[T any](t Txn, key string, marks *T) error {
	data, err := wire.Save(marks)
	if err == nil {
		k := store.MarkKey{Account: t.account, Key: key}
		t.marks[k], t.changed[k] = data, data
	}
	return err
}

type connKey struct{}

func withConn(ctx context.Context, conn *sql.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// RawConn gives fn the driver's connection of the transaction that ctx came with.
func RawConn[C any](ctx context.Context, fn func(C) error) error {
	conn, ok := ctx.Value(connKey{}).(*sql.Conn)
	if !ok {
		return errors.New("the context came with no transaction")
	}
	var err error
	// Raw would answer a panic by closing the connection, and so wait for the transaction.
	closed := conn.Raw(func(driverConn any) error {
		defer recovered(&err)
		if typed, ok := driverConn.(C); ok {
			err = fn(typed)
		} else {
			err = fmt.Errorf("the driver's connection is a %T, not a %T", driverConn, typed)
		}
		return nil
	})
	return cmp.Or(closed, err)
}
