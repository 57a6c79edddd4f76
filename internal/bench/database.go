package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	_ "modernc.org/sqlite"             // the "sqlite" driver
)

const poolSize = 16

// An engine is a kind of database.
type engine struct {
	name string
	// server is the URL of PostgreSQL.
	server string
}

func (e engine) isPostgres() bool { return e.name == "postgres" }

// either picks a value by the kind of database.
func either[T any](e engine, postgres, sqlite T) T {
	if e.isPostgres() {
		return postgres
	}
	return sqlite
}

// peerPool is 1 on SQLite, as River's driver advises: more connections would
// only wait on each other's lock.
func (e engine) peerPool() int { return either(e, poolSize, 1) }

// A database is a new schema or file, with a pool that is already connected.
type database struct {
	engine
	*sql.DB
	source string
	// schema is its name on PostgreSQL.
	schema   string
	cleanups []func() error
}

// onClose has fn run before those that were added earlier.
func (d *database) onClose(fn func() error) { d.cleanups = append(d.cleanups, fn) }

// Close stops what uses the database, and removes it.
func (d *database) Close() (err error) {
	for _, cleanup := range slices.Backward(d.cleanups) {
		also(&err, cleanup)
	}
	return err
}

// A trial is one run of a side on a database.
type trial func(ctx context.Context, d *database, n int) (sample, error)

// on makes a side whose every run has a new database, with a pool of that size.
func (e engine) on(name string, n, pool int, run trial) *side {
	return &side{name: name, n: n, run: func(ctx context.Context, n int) (got sample, err error) {
		d := &database{engine: e}
		defer also(&err, d.Close)
		if err := d.open(ctx, pool); err != nil {
			return nil, err
		}
		return run(ctx, d, n)
	}}
}

func (d *database) open(ctx context.Context, pool int) (err error) {
	if err := either(d.engine, d.createSchema, d.createFile)(ctx); err != nil {
		return err
	}
	if d.DB, err = sql.Open(either(d.engine, "pgx", "sqlite"), d.source); err != nil {
		return err
	}
	d.onClose(d.DB.Close)
	d.SetMaxOpenConns(pool)
	d.SetMaxIdleConns(pool)
	for range pool {
		conn, failure := d.Conn(ctx)
		if failure != nil {
			return failure
		}
		defer also(&err, conn.Close)
		if err := d.checkDurable(ctx, conn); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) createSchema(ctx context.Context) error {
	source, err := url.Parse(d.server)
	if err != nil {
		return err
	}
	admin, err := sql.Open("pgx", d.server)
	if err != nil {
		return err
	}
	d.onClose(admin.Close)
	d.schema = "bench_" + strings.ToLower(rand.Text())
	if _, err := admin.ExecContext(ctx, "CREATE SCHEMA "+d.schema); err != nil {
		return err
	}
	d.onClose(func() error {
		_, err := admin.Exec("DROP SCHEMA " + d.schema + " CASCADE")
		return err
	})
	query := source.Query()
	query.Set("search_path", d.schema)
	source.RawQuery = query.Encode()
	d.source = source.String()
	return nil
}

func (d *database) createFile(context.Context) error {
	dir, err := os.MkdirTemp("", "oncekit-bench")
	if err != nil {
		return err
	}
	d.onClose(func() error { return os.RemoveAll(dir) })
	d.source = filepath.Join(dir, "bench.db") + "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)"
	return nil
}

func (d *database) checkDurable(ctx context.Context, conn *sql.Conn) error {
	var durable bool
	err := conn.QueryRowContext(ctx, either(d.engine,
		`SELECT current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on'`,
		`SELECT journal_mode = 'wal' AND synchronous = 2 FROM pragma_journal_mode, pragma_synchronous`)).Scan(&durable)
	if err == nil && !durable {
		return errors.New("commits do not wait for the disk")
	}
	return err
}

// analyze gives PostgreSQL's planner the statistics of a table.
func (d *database) analyze(ctx context.Context, table string) (err error) {
	if d.isPostgres() {
		_, err = d.ExecContext(ctx, "ANALYZE "+table)
	}
	return err
}

func (d *database) expectCount(ctx context.Context, what string, want int, query string, args ...any) error {
	var got int
	if err := d.QueryRowContext(ctx, query, args...).Scan(&got); err != nil {
		return err
	}
	return expect(what, got, want)
}

func inTx(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
