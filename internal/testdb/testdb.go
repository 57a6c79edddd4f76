// Package testdb gives a test an empty database of each supported kind.
package testdb

import (
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

// Variable holds the URL of a PostgreSQL server that tests may make schemas in.
const Variable = "ONCEKIT_TEST_POSTGRES"

// Database is an empty database that is removed when its test ends.
type Database struct {
	// Driver and Source are the arguments of sql.Open.
	Driver, Source string
}

// IsPostgres reports whether d is PostgreSQL.
func (d Database) IsPostgres() bool { return d.Driver == "pgx" }

// Open returns a new pool, as a replica would have, with no settings changed.
func (d Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.Driver, d.Source)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// SQLite returns a new file.
func SQLite(t testing.TB) Database {
	t.Helper()
	return Database{"sqlite", filepath.Join(t.TempDir(), "test.db")}
}

// Postgres returns a new schema on the server in [Variable], or skips the test.
func Postgres(t testing.TB) Database {
	t.Helper()
	server := os.Getenv(Variable)
	if server == "" {
		t.Skip("PostgreSQL is not tested: " + Variable + " is not set")
	}
	source, err := url.Parse(server)
	require.NoError(t, err)
	schema := "test_" + strings.ToLower(rand.Text())
	admin := Database{"pgx", server}.Open(t)
	admin.SetMaxIdleConns(0)
	_, err = admin.Exec("CREATE SCHEMA " + schema)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := admin.Exec("DROP SCHEMA " + schema + " CASCADE")
		require.NoError(t, err)
	})
	query := source.Query()
	query.Set("search_path", schema)
	source.RawQuery = query.Encode()
	return Database{"pgx", source.String()}
}

// Each runs test on each kind of database.
func Each(t *testing.T, test func(t *testing.T, d Database)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
}
