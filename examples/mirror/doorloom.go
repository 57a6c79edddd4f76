package main

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/oncekit/oncekit/doorloom"
)

func newDoorloom(ctx context.Context, cfg config, db *sql.DB, log *slog.Logger) (v vendor, err error) {
	account := doorloom.Account{Name: "doorloom", Secrets: []string{cfg.doorloom.secret}, NoCatchUp: cfg.doorloom.apiKey == ""}
	if account.NoCatchUp {
		log.Warn("DOORLOOM_API_KEY is not set: there is no catch-up, so a missed event stays missed")
	} else if account.Client, err = doorloom.NewClient(doorloom.Config{APIKey: cfg.doorloom.apiKey, BaseURL: cfg.doorloom.baseURL}); err != nil {
		return v, err
	}
	r, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB:              db,
		OnAvailability:  saveAvailability,
		OnRates:         saveRates,
		OnRestrictions:  saveRestrictions,
		OnBooking:       saveBooking,
		CatchUpInterval: cfg.doorloom.interval,
		Logger:          log,
		Options:         doorloom.ReceiverOptions{Workers: workers},
	})
	if err != nil {
		return v, err
	}
	_, err = r.Add(ctx, account)
	return vendor{Receiver: r, name: account.Name}, err
}

func saveAvailability(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
	return saveNights(ctx, tx, `
		INSERT INTO availability (property_id, night, available_units, total_units, is_blocked) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (property_id, night) DO UPDATE SET available_units = $3, total_units = $4, is_blocked = $5`,
		e.Dates, func(n doorloom.NightAvailability) []any {
			return []any{e.Property.ID, n.Date, n.AvailableUnits, n.TotalUnits, n.IsBlocked}
		})
}

func saveRates(ctx context.Context, tx *sql.Tx, e doorloom.RatesChanged) error {
	return saveNights(ctx, tx, `
		INSERT INTO rates (property_id, night, base_price) VALUES ($1, $2, $3)
		ON CONFLICT (property_id, night) DO UPDATE SET base_price = $3`,
		e.Dates, func(n doorloom.NightRate) []any { return []any{e.Property.ID, n.Date, n.BasePrice} })
}

func saveRestrictions(ctx context.Context, tx *sql.Tx, e doorloom.RestrictionsChanged) error {
	return saveNights(ctx, tx, `
		INSERT INTO restrictions (property_id, night, min_nights, max_nights, stop_sell) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (property_id, night) DO UPDATE SET min_nights = $3, max_nights = $4, stop_sell = $5`,
		e.Dates, func(n doorloom.NightRestriction) []any {
			return []any{e.Property.ID, n.Date, n.MinNights, n.MaxNights, n.StopSell}
		})
}

// saveNights runs upsert with each night's arguments. That replaces the event's
// window, since the event has every night of it.
func saveNights[N any](ctx context.Context, tx *sql.Tx, upsert string, nights []N, args func(N) []any) error {
	for _, night := range nights {
		if _, err := tx.ExecContext(ctx, upsert, args(night)...); err != nil {
			return err
		}
	}
	return nil
}

func saveBooking(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
	b := e.Booking
	_, err := tx.ExecContext(ctx, `
		INSERT INTO bookings (id, revision, status, check_in, check_out) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET revision = $2, status = $3, check_in = $4, check_out = $5`,
		b.ID, nullIfZero(b.Revision), nullIfZero(b.Status), b.CheckIn, b.CheckOut)
	return err
}

func nullIfZero[T comparable](v T) sql.Null[T] {
	var zero T
	return sql.Null[T]{V: v, Valid: v != zero}
}
