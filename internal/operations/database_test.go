package operations

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
)

// database is what the replicas share.
type database struct {
	testdb.Database
	// admin meets no fault.
	admin *sql.DB
	// outages counts the reasons for which it refuses connections.
	outages atomic.Int32
}

func newDatabase(t *testing.T, empty testdb.Database) *database {
	d := &database{Database: empty, admin: empty.Open(t)}
	d.admin.SetMaxOpenConns(2)
	// No key keeps an effect from being stored twice.
	_, err := d.admin.Exec(`CREATE TABLE effects (account text NOT NULL, event text NOT NULL, value text NOT NULL, settings text NOT NULL, at bigint NOT NULL);
		CREATE TABLE held (account text NOT NULL, name text NOT NULL, value text NOT NULL, PRIMARY KEY (account, name))`)
	require.NoError(t, err)
	return d
}

func (d *database) isDown() bool { return d.outages.Load() > 0 }

// settings is an expression for those that a handler may change.
func (d *database) settings() string {
	if d.IsPostgres() {
		return `current_user || ' ' || current_setting('search_path')`
	}
	return `''`
}

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

// selectAll returns a query's rows, whatever their columns.
func selectAll(q querier, query string) (all [][]any, err error) {
	found, err := q.Query(query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = found.Close() }()
	columns, err := found.Columns()
	for err == nil && found.Next() {
		row, places := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		err = found.Scan(places...)
		all = append(all, row)
	}
	if err != nil {
		return nil, err
	}
	return all, found.Err()
}

// backup is the statements that bring back one moment of every table and sequence.
type backup []backupStatement

type backupStatement struct {
	text string
	args []any
}

func (d *database) backUp() (b backup, err error) {
	listTables, options := `SELECT name FROM sqlite_master WHERE type = 'table'`, &sql.TxOptions{}
	if d.IsPostgres() {
		listTables, options.Isolation = `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`, sql.LevelRepeatableRead
	}
	tx, err := d.admin.BeginTx(context.Background(), options)
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Rollback() }()
	tables, err := selectAll(tx, listTables)
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		all, err := selectAll(tx, fmt.Sprint(`SELECT * FROM `, table[0]))
		if err != nil {
			return nil, err
		}
		b = append(b, backupStatement{text: fmt.Sprint(`DELETE FROM `, table[0])})
		for some := range slices.Chunk(all, 50) {
			b = append(b, insertOf(table[0].(string), some))
		}
	}
	if !d.IsPostgres() {
		return b, nil
	}
	sequences, err := selectAll(tx, `SELECT sequencename::text, coalesce(last_value, start_value), last_value IS NOT NULL
		FROM pg_sequences WHERE schemaname = current_schema()`)
	for _, sequence := range sequences {
		b = append(b, backupStatement{`SELECT setval($1::text::regclass, $2, $3)`, sequence})
	}
	return b, err
}

func insertOf(table string, all [][]any) (s backupStatement) {
	tuples := make([]string, len(all))
	for i, row := range all {
		var places []string
		for _, value := range row {
			if data, ok := value.([]byte); ok && data == nil { // SQLite's driver reads an empty blob so.
				value = []byte{}
			}
			s.args = append(s.args, value)
			places = append(places, fmt.Sprint("$", len(s.args)))
		}
		tuples[i] = "(" + strings.Join(places, ", ") + ")"
	}
	s.text = fmt.Sprintf(`INSERT INTO %s VALUES %s`, table, strings.Join(tuples, ", "))
	return s
}

func (d *database) restore(b backup) error {
	tx, err := d.admin.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	for _, s := range b {
		if _, err := tx.Exec(s.text, s.args...); err != nil {
			return fmt.Errorf("%s: %w", s.text, err)
		}
	}
	return tx.Commit()
}
