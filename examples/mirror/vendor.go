package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"

	"github.com/oncekit/oncekit/doorloom"
)

// vendor is a receiver with one account.
type vendor struct {
	receiver
	// name is the account's, and the path of its webhook.
	name string
	// atStart, if set, runs once beside the receiver.
	atStart func(context.Context)
}

// receiver is what the receivers of doorloom and birp have in common.
type receiver interface {
	Handler(account string) http.Handler
	Parked(context.Context) iter.Seq2[parkedEvent, error]
	Retry(ctx context.Context, id int64) error
	Run(context.Context) error
	Stats(context.Context) ([]stats, error)
	Tx(context.Context, func(context.Context, *sql.Tx) error) error
}

// These are the same types in birp.
type (
	stats       = doorloom.Stats
	parkedEvent = doorloom.ParkedEvent
)

// retryParked passes over an event that another replica has retried first.
func retryParked(ctx context.Context, vendors []vendor, log *slog.Logger) error {
	for _, v := range vendors {
		for e, err := range v.Parked(ctx) {
			if err == nil {
				log.Info("retrying a parked event", "vendor", v.name, "event_id", e.EventID, "reason", e.Reason)
				err = v.Retry(ctx, e.ID)
			}
			if err != nil && !errors.Is(err, doorloom.ErrNotParked) {
				return fmt.Errorf("retry the parked events: %w", err)
			}
		}
	}
	return nil
}
