package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// findSchema prefers the schema of the search_path that has the tables to the one in which they would be made.
const findSchema = `SELECT coalesce(quote_ident(coalesce((
		SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE relname = 'oncekit_schema' AND nspname = ANY(current_schemas(false))
		ORDER BY array_position(current_schemas(false), nspname) LIMIT 1
	), current_schema())), '') WHERE version() LIKE 'PostgreSQL%'`

// Open asks the database, not the driver's type, so that wrapped drivers work.
func Open(ctx context.Context, pool *sql.DB) (*Dialect, error) {
	d := &Dialect{pool: pool}
	err := pool.QueryRowContext(ctx, findSchema).Scan(&d.schema)
	if err == nil {
		err = checkStatementCache(ctx, pool)
	}
	switch state := sqlState(err); {
	case state == duplicateStatement, state == noSuchStatement:
		return nil, fmt.Errorf("prepared statements do not survive this connection's pooler: set default_query_exec_mode=exec for pgx "+
			"or binary_parameters=yes for lib/pq, or max_prepared_statements in PgBouncer 1.21 or later: %w", err)
	case state != "":
		return nil, fmt.Errorf("cannot reach the database: %w", err)
	case err != nil:
		return nil, errors.Join(db.ErrOtherDatabase, err)
	case d.schema == "":
		return nil, errors.New("the search_path names no schema that exists")
	}
	var one int
	d.takesSlices = pool.QueryRowContext(ctx, `SELECT cardinality($1::bigint[])`, []int64{1}).Scan(&one) == nil
	return d, nil
}

// checkStatementCache repeats a statement while a second connection holds the server's
// session that ran it, as a pooler in transaction mode allows. It returns only an error
// that shows that the driver's prepared statement was lost or doubled.
func checkStatementCache(ctx context.Context, pool *sql.DB) error {
	if pool.Stats().MaxOpenConnections == 1 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := repeatAcrossSessions(ctx, pool, `SELECT $1::int -- `+rand.Text())
	if state := sqlState(err); state != duplicateStatement && state != noSuchStatement {
		return nil
	}
	return err
}

func repeatAcrossSessions(ctx context.Context, pool *sql.DB, query string) error {
	first, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = first.Close() }()
	if _, err := first.ExecContext(ctx, query, 1); err != nil {
		return err
	}
	second, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = second.Rollback() }()
	if _, err := second.ExecContext(ctx, query, 1); err != nil {
		return err
	}
	_, err = first.ExecContext(ctx, query, 1)
	return err
}
