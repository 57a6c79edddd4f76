package db

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// Querier is a pool or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Session runs statements for the length of one operation.
type Session struct {
	Ctx context.Context
	// On is nil in a caller's pgx.Tx.
	On      Querier
	Dialect Dialect
	// Prepared is the dialect's cache of statements that are bound to a transaction.
	Prepared map[string]*sql.Stmt

	native nativeTx
}

// Statement is ready to run: through Stmt if it is set, and otherwise as Text.
type Statement struct {
	Ctx  context.Context
	Text string
	Stmt *sql.Stmt
	Args []any
}

// Exec runs a statement, and returns the number of rows that it changed.
func (s Session) Exec(query string, args ...any) (changed int64, err error) {
	st := s.Dialect.Bind(s, query, args)
	var result sql.Result
	switch {
	case s.On == nil:
		return s.native.exec(st)
	case st.Stmt != nil:
		result, err = st.Stmt.ExecContext(st.Ctx, st.Args...)
	}
	if st.Stmt == nil || otherPool(err) {
		result, err = s.On.ExecContext(st.Ctx, st.Text, st.Args...)
	}
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Do runs a statement whose count of rows does not matter.
func (s Session) Do(query string, args ...any) error {
	_, err := s.Exec(query, args...)
	return err
}

// Changed runs a statement, and reports whether it changed a row.
func (s Session) Changed(query string, args ...any) (bool, error) {
	changed, err := s.Exec(query, args...)
	return changed > 0, err
}

// otherPool reports database/sql's refusal of a prepared statement in a transaction that
// the caller began on another pool of the same database.
func otherPool(err error) bool {
	return err != nil && err.Error() == "sql: Tx.Stmt: statement from different database used"
}

// rows is the part of *sql.Rows that pgx's rows can be made to fit.
type rows interface {
	Next() bool
	Scan(into ...any) error
	Err() error
	Close() error
}

func (s Session) query(query string, args []any) (rows, error) {
	st := s.Dialect.Bind(s, query, args)
	switch {
	case s.On == nil:
		return s.native.query(st)
	case st.Stmt != nil:
		found, err := st.Stmt.QueryContext(st.Ctx, st.Args...) //nolint:rowserrcheck // Each checks them.
		if !otherPool(err) {
			return found, err
		}
	}
	return s.On.QueryContext(st.Ctx, st.Text, st.Args...) //nolint:rowserrcheck // Each checks them.
}

// Each hands each row of a query to next, until it returns false. Fields gives the places to scan into.
func Each[T any](s Session, fields func(*T) []any, next func(T) bool, query string, args ...any) (err error) {
	found, err := s.query(query, args)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, found.Close()) }()
	var row T
	for places := fields(&row); found.Next(); {
		if err := found.Scan(places...); err != nil {
			return err
		}
		if !next(row) {
			break
		}
	}
	return found.Err()
}

// All returns every row of a query.
func All[T any](s Session, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	err = Each(s, fields, func(row T) bool {
		all = append(all, row)
		return true
	}, query, args...)
	return all, err
}

// First returns the first row of a query, and whether it has one.
func First[T any](s Session, fields func(*T) []any, query string, args ...any) (first T, found bool, err error) {
	all, err := All(s, fields, query, args...)
	if err != nil || len(all) == 0 {
		return first, false, err
	}
	return all[0], true, nil
}

// FromNow is an argument that stands for a time on the database's own clock. A dialect
// either adds it to the server's time in its SQL, or turns it into a time as it binds it.
type FromNow time.Duration

// Value returns the microseconds.
func (d FromNow) Value() (driver.Value, error) { return time.Duration(d).Microseconds(), nil }

// Value returns the one column of a query's first row, or zero if it has none.
func Value[T any](s Session, query string, args ...any) (T, error) {
	value, _, err := First(s, Only[T], query, args...)
	return value, err
}

// Only scans a row of one column.
func Only[T any](value *T) []any { return []any{value} }

// Column returns one value of each of the rows, as a statement's list argument.
func Column[R, V any](rows []R, value func(*R) V) []V {
	column := make([]V, len(rows))
	for i := range rows {
		column[i] = value(&rows[i])
	}
	return column
}
