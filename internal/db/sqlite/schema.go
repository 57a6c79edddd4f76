package sqlite

import (
	_ "embed" // the scripts

	"github.com/oncekit/oncekit/internal/db"
)

var (
	//go:embed schema_v1.sql
	version1 string
	//go:embed inbox_schema.sql
	inboxVersion2 string
	//go:embed outbox_schema.sql
	outboxVersion2 string
)

// Migrations has the schema's history.
var Migrations = db.Migrations{version1, inboxVersion2 + outboxVersion2}

// Version implements [db.Dialect].
func (d *Dialect) Version(s db.Session) (int, error) {
	_, exists, err := db.First(s, db.Only[int], `SELECT 1 FROM sqlite_master WHERE name = 'oncekit_schema'`)
	if err != nil || !exists {
		return 0, err
	}
	version, err := db.ReadVersion(s, `SELECT version FROM oncekit_schema`)
	d.hasTables.Store(err == nil)
	return version, err
}

// LockSchema has nothing to do, as tx holds the one write lock.
func (*Dialect) LockSchema(*db.Tx) error { return nil }
