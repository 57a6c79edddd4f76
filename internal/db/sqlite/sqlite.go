// Package sqlite is all that is particular to SQLite.
//
// Statements number their arguments ?1, ?2 and so on, which every driver binds alike. A
// list is passed as JSON, for json_each. Leases use the host's real time, [Now].
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/timing"
)

// Name is the database's name as Schema takes it.
const Name = "sqlite"

// Now is the database's time, which all the processes that can share a file agree on.
func Now() int64 { return time.Now().UnixMicro() }

// Dialect implements [db.Dialect].
type Dialect struct {
	pool       *sql.DB
	gate       *gate
	statements statements
	hasTables  atomic.Bool
	// lax is set if the driver's connections do not wait for the disk at a commit.
	lax bool
}

// Open turns on write-ahead logging, so that readers and the writer do not block each
// other. The setting stays with the file.
func Open(ctx context.Context, pool *sql.DB) (*Dialect, error) {
	d := &Dialect{pool: pool}
	ask := func(query string, into any) error {
		return d.whileBusy(ctx, func() error { return pool.QueryRowContext(ctx, query).Scan(into) })
	}
	var path, mode string
	switch err := ask(`SELECT file FROM pragma_database_list WHERE name = 'main'`, &path); {
	case err != nil && d.Classify(err) == db.Unclassified:
		return nil, errors.Join(db.ErrOtherDatabase, err)
	case err != nil:
		return nil, fmt.Errorf("cannot open the SQLite database: %w", err)
	case path == "":
		return nil, errors.New("an in-memory SQLite database is not durable, and differs per connection: use a file")
	}
	d.gate = gateOf(path)
	if err := ask(`PRAGMA journal_mode = WAL`, &mode); err != nil {
		return nil, err
	}
	if mode != "wal" {
		return nil, fmt.Errorf("SQLite cannot use write-ahead logging on this file, only %s", mode)
	}
	return d, ask(`SELECT synchronous < 2 FROM pragma_synchronous`, &d.lax)
}

// Name implements [db.Dialect].
func (*Dialect) Name() string { return Name }

// Concurrent implements [db.Dialect].
func (*Dialect) Concurrent() bool { return false }

// Begin takes the write lock. A transaction that read first could fail on its first
// write, however long it waited.
func (d *Dialect) Begin(ctx context.Context, p db.Purpose) (tx *db.Tx, err error) {
	leave, err := d.gate.enter(ctx, p == db.ForDelivery)
	if err != nil {
		return nil, err
	}
	d.statements.prepareWanted(ctx, d.pool)
	err = d.whileBusy(ctx, func() error {
		tx, err = d.tryBegin(ctx)
		return err
	})
	if err != nil {
		leave()
		return nil, err
	}
	tx.OnEnd = leave
	return tx, nil
}

func (d *Dialect) tryBegin(ctx context.Context) (*db.Tx, error) {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if d.lax {
		if _, err := conn.ExecContext(ctx, `PRAGMA synchronous = FULL`); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	tx, err := db.NewTx(ctx, conn, d, sql.LevelDefault)
	if err != nil {
		return nil, err
	}
	if d.hasTables.Load() {
		_, err = tx.Exec(`DELETE FROM oncekit_schema WHERE 0`)
	} else {
		_, err = tx.SQL.ExecContext(ctx, `CREATE TABLE oncekit_lock (x); DROP TABLE oncekit_lock`)
	}
	if err != nil {
		_ = tx.End()
		return nil, err
	}
	return tx, nil
}

// View implements [db.Dialect].
func (d *Dialect) View(ctx context.Context, fn func(db.Session) error) error {
	return d.whileBusy(ctx, func() error { return fn(db.Session{Ctx: ctx, On: d.pool, Dialect: d}) })
}

// Commit implements [db.Dialect].
func (d *Dialect) Commit(ctx context.Context, p db.Purpose, fn func(db.Session) error) error {
	return db.InTx(ctx, d, p, func(tx *db.Tx) error { return fn(tx.Session) })
}

// whileBusy stands in for busy_timeout, which a plain sql.Open may not set.
func (d *Dialect) whileBusy(ctx context.Context, fn func() error) error {
	for tries := 1; ; tries++ {
		err := fn()
		if d.Classify(err) != db.Contended {
			return err
		}
		if (timing.System{}).Sleep(ctx, timing.Backoff(time.Millisecond, 8*time.Millisecond, tries)) != nil {
			return err
		}
	}
}

// classes goes by SQLite's own text for its result codes, which every driver passes on,
// while each has its own way to give the number.
var classes = map[string]db.Class{
	"database is locked":        db.Contended,
	"database table is locked":  db.Contended,
	"database schema is locked": db.Contended,
	"out of memory":             db.Unavailable,
	"disk I/O error":            db.Unavailable,
	"database or disk is full":  db.Unavailable,
}

// Classify implements [db.Dialect].
func (*Dialect) Classify(err error) db.Class {
	err = driverError(err)
	if err == nil {
		return db.Unclassified
	}
	message := err.Error()
	for text, class := range classes {
		if strings.Contains(message, text) {
			return class
		}
	}
	return db.Rejected
}

// driverError returns the error in err's tree whose type is an SQLite driver's, or nil.
func driverError(err error) error {
	if err == nil {
		return nil
	}
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if strings.Contains(t.PkgPath(), "sqlite") {
		return err
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			if found := driverError(part); found != nil {
				return found
			}
		}
	}
	return driverError(errors.Unwrap(err))
}
