// Package ncruces has a test binary of its own, because its driver and mattn's both register as "sqlite3".
package ncruces

import (
	"testing"

	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/oncekit/oncekit/internal/ecosystem"
	"github.com/oncekit/oncekit/internal/testdb"
)

func TestDrivers(t *testing.T) {
	plain, traced := ecosystem.Registered("ncruces", "sqlite3", func(t testing.TB) string { return testdb.SQLite(t).Source })
	ecosystem.Each(t, []ecosystem.Stack{plain, traced}, ecosystem.Check)
}
