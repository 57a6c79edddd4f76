package birp

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/oncekit/oncekit/internal/wire"
)

// Record is a record to store, from an event, a read or a listing.
type Record[T any] struct {
	Account  string
	Resource Resource
	ID       string
	// UpdatedAt is in UTC. It is zero if the record has none.
	UpdatedAt time.Time
	// Data is Raw, decoded as encoding/json does.
	Data T
	Raw  json.RawMessage
}

// Deletion is a record to remove if it is present.
type Deletion struct {
	Account  string
	Resource Resource
	ID       string
	// Unseen is set if the receiver never had the record. You may still hold it,
	// from an import or a write of your own.
	Unseen bool
}

// RecordHandlers keeps your copy of one resource. Make it with [HandleRecords].
type RecordHandlers struct {
	save   func(context.Context, *sql.Tx, Record[struct{}]) error
	remove func(context.Context, *sql.Tx, Deletion) error
}

// HandleRecords returns the RecordHandlers that store a record of type T with save, whether
// it is new or not, and delete one with remove. Both are required. A record that
// does not fit T is parked.
func HandleRecords[T any](
	save func(ctx context.Context, tx *sql.Tx, r Record[T]) error,
	remove func(ctx context.Context, tx *sql.Tx, d Deletion) error,
) RecordHandlers {
	if save == nil || remove == nil {
		return RecordHandlers{}
	}
	decodeAndSave := func(ctx context.Context, tx *sql.Tx, r Record[struct{}]) error {
		typed := Record[T]{Account: r.Account, Resource: r.Resource, ID: r.ID, UpdatedAt: r.UpdatedAt, Raw: r.Raw}
		if err := wire.DecodeCallers(r.Raw, &typed.Data); err != nil {
			return Park(fmt.Errorf("%s %q does not fit %T: %w", r.Resource, r.ID, typed.Data, err))
		}
		return save(ctx, tx, typed)
	}
	return RecordHandlers{decodeAndSave, remove}
}
