package db

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/timing"
)

// Migrations takes a schema from version v to v+1 with its script v. A released one never changes.
type Migrations []string

// From returns the SQL that takes a database from a version, 0 for none, to the current one.
func (m Migrations) From(version int) (string, error) {
	if version < 0 || version > len(m) {
		return "", fmt.Errorf("schema version %d is not 0 to %d", version, len(m))
	}
	return strings.Join(m[version:], "\n"), nil
}

// Migrate checks the schema, and creates or upgrades it if that is allowed. A migration
// that cannot have its locks at once steps back and tries again, so that it holds up
// no replica that is still running.
func (d *DB) Migrate(ctx context.Context, m Migrations, allowed bool) error {
	var version int
	err := d.Read(ctx, func(s Session) (err error) {
		version, err = d.checkedVersion(s, m)
		return err
	})
	switch {
	case err != nil || version == len(m):
		return err
	case !allowed:
		return fmt.Errorf("the oncekit_ tables are at version %d, not %d: run the SQL from Schema(%q, %d)", version, len(m), d.Name(), version)
	}
	for tries := 1; ; tries++ {
		err := InTx(ctx, d, ForBookkeeping, func(tx *Tx) error { return d.migrate(tx, m) })
		if d.Classify(err) != Contended {
			return err
		}
		if stopped := (timing.System{}).Sleep(ctx, timing.Backoff(100*time.Millisecond, 2*time.Second, tries)); stopped != nil {
			return errors.Join(err, stopped)
		}
	}
}

func (d *DB) migrate(tx *Tx, m Migrations) error {
	if err := d.LockSchema(tx); err != nil {
		return err
	}
	version, err := d.checkedVersion(tx.Session, m) // Another replica may have been first.
	if err != nil || version == len(m) {
		return err
	}
	script, err := m.From(version)
	if err == nil {
		_, err = tx.SQL.ExecContext(tx.Ctx, script)
	}
	return err
}

func (d *DB) checkedVersion(s Session, m Migrations) (int, error) {
	version, err := d.Version(s)
	if err == nil && version > len(m) {
		err = fmt.Errorf("the oncekit_ tables are at version %d, newer than this release's %d: upgrade oncekit", version, len(m))
	}
	return version, err
}

// ReadVersion runs a query that gives the rows of oncekit_schema.
func ReadVersion(s Session, query string) (int, error) {
	versions, err := All(s, Only[int], query)
	if err == nil && len(versions) != 1 {
		err = fmt.Errorf("oncekit_schema has %d rows, not one", len(versions))
	}
	if err != nil {
		return 0, err
	}
	return versions[0], nil
}

// ErrOtherDatabase is a dialect's answer to a pool that is not of its kind.
var ErrOtherDatabase = errors.New("another kind of database")
