package postgres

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

// An upgrade puts what it creates beside the tables that exist, wherever in the search_path they are.
const (
	enterSchema = `SELECT set_config('oncekit.search_path', current_setting('search_path'), true),
  set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = 'oncekit_schema'::regclass;

`
	leaveSchema = `
SELECT set_config('search_path', current_setting('oncekit.search_path'), true);
`
)

// Migrations has the schema's history.
var Migrations = db.Migrations{version1, enterSchema + inboxVersion2 + outboxVersion2 + leaveSchema}

// Version reads pg_class, since a lookup by name may answer from a cache that is older than the lock.
func (d *Dialect) Version(s db.Session) (int, error) {
	_, exists, err := db.First(s, db.Only[int], `SELECT 1 FROM pg_class
		WHERE relname = 'oncekit_schema' AND relnamespace = $1::text::regnamespace`, d.schema)
	if err != nil || !exists {
		return 0, err
	}
	return db.ReadVersion(s, `SELECT version FROM $schema.oncekit_schema`)
}

// LockSchema also bounds the migration's wait for a table, behind which every delivery would queue.
func (*Dialect) LockSchema(tx *db.Tx) error {
	_, err := tx.Exec(`SET LOCAL lock_timeout = '500ms'; SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = on;
		SELECT pg_advisory_xact_lock(31365104421792116)`)
	return err
}
