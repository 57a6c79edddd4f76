package store_test

import (
	"database/sql"
	"testing"

	"github.com/oncekit/oncekit/internal/inbox/store/storetest"
	"github.com/oncekit/oncekit/internal/testdb"
)

func TestConformance(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { storetest.Run(t, func(t *testing.T) *sql.DB { return testdb.SQLite(t).Open(t) }) })
	t.Run("postgres", func(t *testing.T) { storetest.Run(t, func(t *testing.T) *sql.DB { return testdb.Postgres(t).Open(t) }) })
}
