package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/oncekit/oncekit/kit"
)

const (
	poolSize = 16
	// workers is each vendor's, and leaves half of the pool for deliveries.
	workers = poolSize / 4
)

// tables takes the type of a date, and that of a price.
const tables = `
CREATE TABLE IF NOT EXISTS availability (
  property_id bigint NOT NULL, night %[1]s NOT NULL,
  available_units bigint, total_units bigint, is_blocked boolean,
  PRIMARY KEY (property_id, night)
);
CREATE TABLE IF NOT EXISTS rates (
  property_id bigint NOT NULL, night %[1]s NOT NULL,
  base_price %[2]s,
  PRIMARY KEY (property_id, night)
);
CREATE TABLE IF NOT EXISTS restrictions (
  property_id bigint NOT NULL, night %[1]s NOT NULL,
  min_nights bigint, max_nights bigint, stop_sell boolean,
  PRIMARY KEY (property_id, night)
);
CREATE TABLE IF NOT EXISTS bookings (
  id bigint PRIMARY KEY,
  revision bigint, status text, check_in %[1]s, check_out %[1]s
);
CREATE TABLE IF NOT EXISTS records (
  resource text NOT NULL, id text NOT NULL,
  data text NOT NULL,
  PRIMARY KEY (resource, id)
);
CREATE TABLE IF NOT EXISTS steps (event_id text NOT NULL, type text NOT NULL, record_id text NOT NULL);`

// openDatabase returns a pool, and the SQL that creates the tables in it. Its
// errors do not quote source, which may hold a password.
func openDatabase(source string) (db *sql.DB, schema string, err error) {
	switch {
	case strings.HasPrefix(source, "postgres://"), strings.HasPrefix(source, "postgresql://"):
		cfg, err := pgx.ParseConfig(source)
		// A password with a bare / or @ spills into names that errors do quote.
		if err != nil || strings.Contains(cfg.Host+cfg.Database, "@") {
			return nil, "", errors.New("-db is not a valid PostgreSQL URL: check its port and parameters, and percent-encode its password")
		}
		db = stdlib.OpenDB(*cfg)
		// IF NOT EXISTS alone fails when two replicas create a table at once.
		schema = `SELECT pg_advisory_xact_lock(hashtext('mirror tables'));` + fmt.Sprintf(tables, "date", "numeric")
	case strings.Contains(source, "://"), strings.Contains(source, "password="), strings.Contains(source, "?"):
		return nil, "", errors.New("-db must be a postgres:// or postgresql:// URL, or a file name with no ?")
	default:
		if db, err = sql.Open("sqlite", source); err != nil {
			return nil, "", err
		}
		schema = fmt.Sprintf(tables, "text", "text") // SQLite's numeric is a float.
	}
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	return db, schema, nil
}

// createTables goes through a receiver, which waits its turn for SQLite's write lock.
func createTables(ctx context.Context, r kit.Receiver, schema string) error {
	err := r.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, schema)
		return err
	})
	if err != nil {
		return fmt.Errorf("create the tables: %w", err)
	}
	return nil
}
