package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/oncekit/oncekit/kit"
)

// vendor is a receiver with one account.
type vendor struct {
	kit.Receiver
	// name is the account's, and the path of its webhook.
	name string
	// atStart, if set, runs once beside the receiver.
	atStart func(context.Context)
}

// retryParked leaves the events in doubt, which only a person can settle.
func retryParked(ctx context.Context, v vendor, log *slog.Logger) error {
	retried, err := v.RetryAll(ctx, kit.Filter{State: kit.StateParked})
	if err != nil {
		return fmt.Errorf("retry the parked events: %w", err)
	}
	inDoubt, err := v.Count(ctx, kit.Filter{State: kit.StateInDoubt})
	if err != nil {
		return fmt.Errorf("count the events in doubt: %w", err)
	}
	log.Info("retrying the parked events", "vendor", v.name, "count", retried)
	if inDoubt > 0 {
		log.Warn("events in doubt are not retried: resolve them with -console", "vendor", v.name, "count", inDoubt)
	}
	return nil
}
