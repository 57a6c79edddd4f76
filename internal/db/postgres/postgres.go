// Package postgres is all that is particular to PostgreSQL.
//
// Statements name the SDK's tables as $schema.oncekit_queue and so on. The schema is
// found once, so no search_path can later send a statement elsewhere. No setting
// outlasts its transaction, so a pooler may hand connections around between them.
package postgres

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/oncekit/oncekit/internal/db"
)

// Name is the database's name as Schema takes it.
const Name = "postgres"

// Now is the server's time. Leases use it, so that replicas' clocks need not agree.
// date_part is cheaper than extract, whose result is numeric.
const Now = `(date_part('epoch', clock_timestamp()) * 1e6)::bigint`

// Dialect implements [db.Dialect].
type Dialect struct {
	pool *sql.DB
	// schema is quoted.
	schema string
	// takesSlices is set for a driver that encodes Go slices as arrays by itself.
	takesSlices bool
	// direct is set if no pooler hands the server's sessions around.
	direct    bool
	qualified sync.Map
}

// Name implements [db.Dialect].
func (*Dialect) Name() string { return Name }

// Concurrent implements [db.Dialect].
func (*Dialect) Concurrent() bool { return true }

// Bind implements [db.Dialect].
func (d *Dialect) Bind(s db.Session, query string, args []any) db.Statement {
	text, known := d.qualified.Load(query)
	if !known {
		text = strings.ReplaceAll(query, "$schema", d.schema)
		d.qualified.Store(query, text)
	}
	if !d.takesSlices {
		args = withArrayLiterals(args)
	}
	return db.Statement{Ctx: s.Ctx, Text: text.(string), Args: args}
}

// ownSettings go with every transaction that has only the SDK's statements.
//
// PostgreSQL caches a statement's plan. One made while a table was nearly empty scans it
// whole, and stays in use while a burst fills the table, so scans and sorts are off. Left to
// itself, it would also plan anew each statement that is given a short list, which takes longer
// than running it. The time-outs end the transaction of a process that has frozen, or has stopped reading.
const ownSettings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true),
	set_config('idle_in_transaction_session_timeout', '3s', true), set_config('tcp_user_timeout', '3s', true)`

// Begin leaves the application the isolation that it chose. The SDK's own statements
// count on waiting for a row and then seeing it as it is.
func (d *Dialect) Begin(ctx context.Context, p db.Purpose) (*db.Tx, error) {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if p == db.ForApplication {
		return db.NewTx(ctx, conn, d, sql.LevelDefault)
	}
	tx, err := db.NewTx(ctx, conn, d, sql.LevelReadCommitted)
	if err != nil {
		return nil, err
	}
	if _, err := tx.Exec(ownSettings); err != nil {
		_ = tx.End()
		return nil, err
	}
	return tx, nil
}

// View implements [db.Dialect].
func (d *Dialect) View(ctx context.Context, fn func(db.Session) error) error {
	return db.InTx(ctx, d, db.ForBookkeeping, func(tx *db.Tx) error { return fn(tx.Session) })
}

// Commit needs no transaction. Under a stricter default isolation a statement can lose
// a race, and fn is then run again in one. Behind a pooler it always has one: a driver
// that prepares and executes in two steps, as lib/pq does, could otherwise change session
// between them, and run another client's statement.
func (d *Dialect) Commit(ctx context.Context, p db.Purpose, fn func(db.Session) error) error {
	if d.direct {
		err := fn(db.Session{Ctx: ctx, On: d.pool, Dialect: d})
		if sqlState(err) != serializationFailure {
			return err
		}
	}
	return db.InTx(ctx, d, p, func(tx *db.Tx) error { return fn(tx.Session) })
}

// The server's codes that are told apart.
const (
	uniqueViolation      = "23505"
	readOnly             = "25006"
	noSuchStatement      = "26000"
	serializationFailure = "40001"
	deadlock             = "40P01"
	duplicateStatement   = "42P05"
	configuredLimit      = "53400"
	lockNotAvailable     = "55P03"
)

// sqlState returns "" unless err came from the server.
func sqlState(err error) string {
	var reply interface{ SQLState() string }
	if errors.As(err, &reply) {
		return reply.SQLState()
	}
	var fields interface{ Field(code byte) string } // bun's pgdriver
	if errors.As(err, &fields) {
		return fields.Field('C')
	}
	return ""
}

// unavailable has the prefixes of: connection trouble, lack of resources, a shutdown, an
// I/O error, and a server that has become a standby.
var unavailable = []string{"08", "53", "57P", "58", readOnly}

// Classify implements [db.Dialect].
func (*Dialect) Classify(err error) db.Class {
	switch state := sqlState(err); {
	case state == "":
		return db.Unclassified
	case state == serializationFailure, state == deadlock, state == lockNotAvailable:
		return db.Contended
	case state == configuredLimit: // such as temp_file_limit, which the statement would pass again
		return db.Rejected
	case slices.ContainsFunc(unavailable, func(prefix string) bool { return strings.HasPrefix(state, prefix) }):
		return db.Unavailable
	}
	return db.Rejected
}
