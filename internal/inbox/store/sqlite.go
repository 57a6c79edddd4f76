package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/timing"
)

const sqliteName = "sqlite"

var sqliteSpelling = strings.NewReplacer(
	"$ID", "integer PRIMARY KEY",
	"$KEYED", " WITHOUT ROWID",
	"$KEY", "text",
	"$BYTES", "blob",
	"$UPDATED", " WITHOUT ROWID",
	"$FUNCTIONS", "")

var errNotSQLite = errors.New("not SQLite")

type sqlite struct {
	gate *gate
	// hot holds the statements that run for every event, which would cost more
	// to parse than to run. It is nil until the tables exist.
	hot map[string]*sql.Stmt
}

// openSQLite turns on write-ahead logging, so that readers and the writer do
// not block each other. The setting stays with the file.
func openSQLite(ctx context.Context, db *sql.DB) (*sqlite, error) {
	d := &sqlite{}
	var path, mode string
	err := d.whileBusy(ctx, func() error {
		return db.QueryRowContext(ctx, `SELECT file FROM pragma_database_list WHERE name = 'main'`).Scan(&path)
	})
	if refused, _ := d.refused(err); err != nil && !refused {
		return nil, errNotSQLite
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the SQLite database: %w", err)
	}
	if path == "" {
		return nil, errors.New("an in-memory SQLite database is not durable, and differs per connection: use a file")
	}
	d.gate = gateOf(path)
	err = d.whileBusy(ctx, func() error { return db.QueryRowContext(ctx, `PRAGMA journal_mode = WAL`).Scan(&mode) })
	if err == nil && mode != "wal" {
		err = fmt.Errorf("SQLite cannot use write-ahead logging on this file, only %s", mode)
	}
	return d, err
}

func (*sqlite) Name() string    { return sqliteName }
func (*sqlite) Parallel() bool  { return false }
func (*sqlite) Workers(int) int { return 1 }

func (d *sqlite) ready(ctx context.Context, db *sql.DB) error {
	hot := map[string]*sql.Stmt{}
	for _, query := range []string{
		sqliteLock, sqliteAlive, sqliteSee, sqliteQueue, sqlitePick, sqliteClaim, sqliteSaveMark, readMarks, finishRows,
	} {
		err := d.whileBusy(ctx, func() (err error) {
			hot[query], err = db.PrepareContext(ctx, toSQLite(query)) //nolint:sqlclosecheck // They close with the DB.
			return err
		})
		if err != nil {
			return err
		}
	}
	d.hot = hot
	return nil
}

// sqliteLock takes the write lock and changes nothing. A transaction that read
// first could fail on its first write, however long it waited.
const sqliteLock = `DELETE FROM oncekit_schema WHERE 0`

func (d *sqlite) begin(ctx context.Context, db *sql.DB, p purpose) (tx *Tx, err error) {
	leave, err := d.gate.enter(ctx, p == forAccepting)
	if err != nil {
		return nil, err
	}
	err = d.whileBusy(ctx, func() error {
		if tx, err = newTx(ctx, db, d, sql.LevelDefault); err != nil {
			return err
		}
		lock := sqliteLock
		if d.hot == nil {
			lock = `CREATE TABLE oncekit_lock (x); DROP TABLE oncekit_lock`
		}
		if _, err = tx.exec(lock); err != nil {
			_ = tx.End()
		}
		return err
	})
	if err != nil {
		leave()
		return nil, err
	}
	tx.release = leave
	return tx, nil
}

func (d *sqlite) read(ctx context.Context, db *sql.DB, fn func(session) error) error {
	return d.whileBusy(ctx, func() error { return fn(session{ctx: ctx, q: db, dialect: d}) })
}

func (d *sqlite) accept(ctx context.Context, db *sql.DB, fn func(session) error) error {
	return inTx(ctx, db, d, forAccepting, func(tx *Tx) error { return fn(tx.session) })
}

// whileBusy stands in for busy_timeout, which a plain sql.Open does not set.
func (d *sqlite) whileBusy(ctx context.Context, fn func() error) error {
	for tries := 1; ; tries++ {
		err := fn()
		if code := sqliteCode(err); code != sqliteBusy && code != sqliteLocked {
			return err
		}
		if (timing.System{}).Sleep(ctx, timing.Backoff(time.Millisecond, 8*time.Millisecond, tries)) != nil {
			return err
		}
	}
}

var (
	anyOf  = regexp.MustCompile(`= ANY\((\$\d)\)`)
	eachOf = regexp.MustCompile(`unnest\((\$\d)::text\[\]\) AS value`)
)

func toSQLite(query string) string {
	query = anyOf.ReplaceAllString(query, "IN (SELECT value FROM json_each($1))")
	return strings.ReplaceAll(eachOf.ReplaceAllString(query, "json_each($1)"), " FOR UPDATE SKIP LOCKED", "")
}

// statement passes lists as JSON. Inside a transaction nothing waits, so it
// drops the context, for which the driver would start a goroutine.
func (d *sqlite) statement(s session, query string, args []any) statement {
	for i, arg := range args {
		switch arg.(type) {
		case []int64, []string:
			list, _ := json.Marshal(arg)
			args = append(append(args[:i:i], string(list)), args[i+1:]...)
		}
	}
	tx, inTx := s.q.(*sql.Tx)
	st := statement{ctx: s.ctx, args: args, stmt: d.hot[query]}
	if inTx {
		st.ctx = context.Background()
	}
	if st.stmt == nil {
		st.text = toSQLite(query)
	} else if inTx {
		if s.prepared[query] == nil {
			s.prepared[query] = tx.StmtContext(st.ctx, st.stmt)
		}
		st.stmt = s.prepared[query]
	}
	return st
}

func (*sqlite) own(*Tx) error        { return nil }
func (*sqlite) lockSchema(*Tx) error { return nil }

// sqliteAlive fails inside a transaction, which is the cheapest way to ask.
const sqliteAlive = `BEGIN`

// alive is needed because some errors make SQLite roll back by itself, after
// which each statement of the next handler would commit on its own.
func (*sqlite) alive(tx *Tx) error {
	_, err := tx.exec(sqliteAlive)
	switch {
	case err == nil:
		return errors.New("SQLite rolled the transaction back, and the handler did not return the error")
	case sqliteCode(err) == sqliteError:
		return nil
	}
	return err
}

func (*sqlite) hasSchema(s session) (bool, error) {
	found, err := scanAll(s, only[int], `SELECT 1 FROM sqlite_master WHERE name = 'oncekit_schema'`)
	return len(found) > 0, err
}

// SQLite's primary result codes.
const (
	sqliteError    = 1
	sqliteBusy     = 5
	sqliteLocked   = 6
	sqliteNoMemory = 7
	sqliteIO       = 10
	sqliteFull     = 13
)

// sqliteCode returns 0 unless err came from SQLite. Other errors have a Code
// method too, so the type's package decides.
func sqliteCode(err error) int {
	var reply interface{ Code() int }
	if !errors.As(err, &reply) || fmt.Sprintf("%T", reply) != "*sqlite.Error" {
		return 0
	}
	return reply.Code() & 0xff
}

func (*sqlite) refused(err error) (refused, passing bool) {
	switch code := sqliteCode(err); code {
	case sqliteBusy, sqliteLocked, sqliteNoMemory, sqliteIO, sqliteFull:
		return true, true
	default:
		return code != 0, false
	}
}
