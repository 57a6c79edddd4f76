package store

import (
	"context"
	"fmt"
	"strings"
)

// migrations[v] takes the schema from version v to v+1. A released entry never
// changes. Words in capitals after $ are spelled by each database's replacer.
var migrations = []string{`
CREATE TABLE oncekit_schema (version integer NOT NULL);

INSERT INTO oncekit_schema (version) VALUES (1);

CREATE TABLE oncekit_accounts (
  id $ID,
  vendor text NOT NULL,
  name text NOT NULL,
  progress text NOT NULL DEFAULT '',
  runner bigint NOT NULL DEFAULT 0,
  lease bigint NOT NULL DEFAULT 0,
  recovered bigint NOT NULL DEFAULT 0,
  failure text NOT NULL DEFAULT '',
  swept bigint NOT NULL DEFAULT 0,
  forgotten bigint NOT NULL DEFAULT 0,
  UNIQUE (vendor, name)
);

CREATE TABLE oncekit_seen (
  account bigint NOT NULL,
  ref $KEY NOT NULL,
  event_id text NOT NULL,
  at bigint NOT NULL,
  PRIMARY KEY (account, ref)
)$KEYED;

CREATE TABLE oncekit_queue (
  id $ID,
  account bigint NOT NULL,
  due bigint NOT NULL,
  owner bigint NOT NULL DEFAULT 0,
  received bigint NOT NULL,
  stage integer NOT NULL DEFAULT 0,
  attempts integer NOT NULL DEFAULT 0,
  waits integer NOT NULL DEFAULT 0,
  crashes integer NOT NULL DEFAULT 0,
  ref $KEY NOT NULL,
  event_id text NOT NULL,
  reason text NOT NULL DEFAULT '',
  payload $BYTES NOT NULL
);

CREATE INDEX oncekit_queue_due ON oncekit_queue (account, due);

CREATE TABLE oncekit_marks (
  account bigint NOT NULL,
  key $KEY NOT NULL,
  data $BYTES NOT NULL,
  PRIMARY KEY (account, key)
)$UPDATED;
$FUNCTIONS`}

var spellings = map[string]*strings.Replacer{postgresName: postgresSpelling, sqliteName: sqliteSpelling}

// Schema returns the SQL that takes a database from a schema version, 0 for
// none, to the current one.
func Schema(database string, from int) (string, error) {
	spelling, ok := spellings[database]
	if !ok {
		return "", fmt.Errorf("unsupported database %q: use %q or %q", database, postgresName, sqliteName)
	}
	if from < 0 || from > len(migrations) {
		return "", fmt.Errorf("schema version %d is not 0 to %d", from, len(migrations))
	}
	return strings.TrimLeft(spelling.Replace(strings.Join(migrations[from:], "")), "\n"), nil
}

func (s *Store) checkSchema(ctx context.Context, migrate bool) error {
	var version int
	err := s.read(ctx, s.db, func(q session) (err error) {
		version, err = schemaVersion(q)
		return err
	})
	switch {
	case err != nil || version == len(migrations):
		return err
	case !migrate:
		return fmt.Errorf("the oncekit_ tables are at version %d, not %d: run the SQL from Schema(%q, %d)",
			version, len(migrations), s.Name(), version)
	}
	return inTx(ctx, s.db, s.dialect, forBookkeeping, func(tx *Tx) error {
		if err := s.lockSchema(tx); err != nil {
			return err
		}
		version, err := schemaVersion(tx.session) // another replica may have been first
		if err != nil || version == len(migrations) {
			return err
		}
		script, err := Schema(s.Name(), version)
		if err == nil {
			_, err = tx.SQL.ExecContext(ctx, script)
		}
		return err
	})
}

func schemaVersion(s session) (int, error) {
	if exists, err := s.dialect.hasSchema(s); err != nil || !exists {
		return 0, err
	}
	versions, err := scanAll(s, only[int], `SELECT version FROM oncekit_schema`)
	switch {
	case err != nil:
		return 0, err
	case len(versions) != 1:
		return 0, fmt.Errorf("oncekit_schema has %d rows, not one", len(versions))
	case versions[0] > len(migrations):
		return 0, fmt.Errorf("the oncekit_ tables are at version %d, newer than this release's %d: upgrade oncekit",
			versions[0], len(migrations))
	}
	return versions[0], nil
}
