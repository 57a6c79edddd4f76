package birp

import (
	"context"

	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/kit"
)

// ReceiverOptions is [kit.ReceiverOptions], which tunes a [Receiver].
type ReceiverOptions = kit.ReceiverOptions

// Stats is [kit.Stats], the state of one account.
type Stats = kit.Stats

// ParkedEvent is [kit.ParkedEvent], an event that is no longer tried.
type ParkedEvent = kit.ParkedEvent

// ErrNotParked is an id that names no parked event or write: none that waits for a person.
var ErrNotParked = kit.ErrNotParked

// Schema returns the SQL that takes the oncekit_ tables of a "postgres" or "sqlite" database
// from a schema version, 0 for none, to the current one. All three packages share the tables.
func Schema(database string, from int) (string, error) { return known.Schema(database, from) }

// Park wraps a handler's error so that its work is parked at once, with no retry.
func Park(err error) error { return handler.Park(err) }

// RawConn gives fn the driver's connection of the transaction that a handler's ctx came
// with: a *stdlib.Conn for pgx. The *sql.Tx may not be used inside fn.
func RawConn[C any](ctx context.Context, fn func(conn C) error) error {
	return handler.RawConn(ctx, fn)
}
