package doolae

import (
	"context"

	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/kit"
)

// OutboxOptions is [kit.OutboxOptions], which tunes an [Outbox].
type OutboxOptions = kit.OutboxOptions

// Stats is [kit.Stats], the state of one account.
type Stats = kit.Stats

// Park wraps an error of OnResult so that its write is parked at once, with no retry.
func Park(err error) error { return handler.Park(err) }

// RawConn gives fn the driver's connection of the transaction that the ctx of OnResult or Tx
// came with: a *stdlib.Conn for pgx. The *sql.Tx may not be used inside fn.
func RawConn[C any](ctx context.Context, fn func(conn C) error) error {
	return handler.RawConn(ctx, fn)
}

// Schema returns the SQL that takes the oncekit_ tables of a "postgres" or "sqlite" database
// from a schema version, 0 for none, to the current one. All three packages share the tables.
func Schema(database string, from int) (string, error) { return known.Schema(database, from) }
