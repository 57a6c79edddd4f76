package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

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
		d.direct, err = probePooler(ctx, pool)
	}
	switch state := sqlState(err); {
	case lostStatement(err):
		return nil, fmt.Errorf("prepared statements do not survive this connection's pooler: set default_query_exec_mode=exec for pgx, "+
			"or max_prepared_statements in PgBouncer 1.21 or later: %w", err)
	case state != "":
		return nil, fmt.Errorf("cannot reach the database: %w", err)
	case err != nil:
		return nil, errors.Join(db.ErrOtherDatabase, err)
	case d.schema == "":
		return nil, errors.New("the search_path names no schema that exists")
	}
	d.takesSlices = db.InTx(ctx, d, db.ForApplication, func(tx *db.Tx) error {
		_, err := tx.SQL.ExecContext(ctx, `SELECT cardinality($1::bigint[])`, []int64{1})
		return err
	}) == nil
	return d, nil
}
