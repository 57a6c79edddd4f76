// Package known lists the databases that the SDK supports.
package known

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/db/postgres"
	"github.com/oncekit/oncekit/internal/db/sqlite"
	inboxstore "github.com/oncekit/oncekit/internal/inbox/store"
	outboxstore "github.com/oncekit/oncekit/internal/outbox/store"
)

// Dialect is a database's dialect, with the SQL of its stores.
type Dialect interface {
	db.Dialect
	Inbox() inboxstore.Dialect
	Outbox() outboxstore.Store
}

type kind struct {
	name       string
	migrations db.Migrations
	open       func(context.Context, *sql.DB) (Dialect, error)
}

var kinds = []kind{
	{postgres.Name, postgres.Migrations, func(ctx context.Context, pool *sql.DB) (Dialect, error) { return postgres.Open(ctx, pool) }},
	{sqlite.Name, sqlite.Migrations, func(ctx context.Context, pool *sql.DB) (Dialect, error) { return sqlite.Open(ctx, pool) }},
}

// Open recognises a database and checks its schema, which it creates or upgrades if migrate is set.
func Open(ctx context.Context, pool *sql.DB, migrate bool) (*db.DB, Dialect, error) {
	if pool == nil {
		return nil, nil, errors.New("DB is required")
	}
	var refusals []error
	for _, k := range kinds {
		dialect, err := k.open(ctx, pool)
		if errors.Is(err, db.ErrOtherDatabase) {
			refusals = append(refusals, err)
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		d := db.New(pool, dialect)
		if err := d.Migrate(ctx, k.migrations, migrate); err != nil {
			return nil, nil, err
		}
		return d, dialect, d.Migrate(ctx, k.migrations, false) // It shows the dialect the tables that were made.
	}
	if err := pool.PingContext(ctx); err != nil {
		return nil, nil, fmt.Errorf("cannot reach the database: %w", err)
	}
	return nil, nil, fmt.Errorf("unsupported database (driver %T): use PostgreSQL or SQLite: %w", pool.Driver(), errors.Join(refusals...))
}

// Schema returns the SQL that takes a database from a schema version, 0 for none, to the current one.
func Schema(database string, from int) (string, error) {
	for _, k := range kinds {
		if k.name == database {
			return k.migrations.From(from)
		}
	}
	return "", fmt.Errorf("unsupported database %q: use %q or %q", database, postgres.Name, sqlite.Name)
}
