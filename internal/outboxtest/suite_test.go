package outboxtest

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/oncekit/oncekit/internal/testdb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func from(d testdb.Database) Database { return Database{Postgres: d.IsPostgres(), Open: d.Open} }

func TestSQLite(t *testing.T) { Run(t, func(t *testing.T) Database { return from(testdb.SQLite(t)) }) }

func TestPostgres(t *testing.T) {
	Run(t, func(t *testing.T) Database { return from(testdb.Postgres(t)) })
}
