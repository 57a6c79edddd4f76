package ecosystem

import (
	"database/sql"
	"testing"

	"github.com/XSAM/otelsql"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/require"
	_ "github.com/uptrace/bun/driver/pgdriver"

	"github.com/oncekit/oncekit/internal/testdb"
)

func sqliteFile(t testing.TB) string     { return testdb.SQLite(t).Source }
func postgresSchema(t testing.TB) string { return testdb.Postgres(t).Source }

var (
	pgxStack, pgxTraced           = Registered("pgx", "pgx", postgresSchema)
	pqStack, pqTraced             = Registered("pq", "postgres", postgresSchema)
	pgdriverStack, pgdriverTraced = Registered("pgdriver", "pg", postgresSchema)
	moderncStack, moderncTraced   = Registered("modernc", "sqlite", sqliteFile)
	mattnStack, mattnTraced       = Registered("mattn", "sqlite3", sqliteFile)

	pgxpoolStack = Stack{"pgxpool", postgresSchema, func(t testing.TB, source string) (*sql.DB, error) {
		return stdlib.OpenDBFromPool(openPool(t, source)), nil
	}}
	pgxpoolTraced = Stack{"pgxpool+otelsql", postgresSchema, func(t testing.TB, source string) (*sql.DB, error) {
		db := otelsql.OpenDB(stdlib.GetPoolConnector(openPool(t, source)))
		db.SetMaxIdleConns(0)
		return db, nil
	}}
)

func openPool(t testing.TB, source string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), source)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestDrivers(t *testing.T) {
	Each(t, []Stack{
		pgxStack, pgxTraced, pgxpoolStack, pgxpoolTraced, pqStack, pqTraced, pgdriverStack, pgdriverTraced,
		moderncStack, moderncTraced, mattnStack, mattnTraced,
	}, Check)
}
