package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

func lateCalendar(ctx context.Context, out io.Writer, db *sql.DB) error {
	say(out, "2. Doorloom's availability events arrive newest first.")
	vendor := doorloomtest.NewServer(doorloomtest.Config{})
	defer vendor.Close()

	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db,
		OnAvailability: func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
			say(out, "   Sequence %d applies to %s through %s.", e.Sequence, e.Window.From, e.Window.To)
			for _, night := range e.Dates {
				_, err := tx.ExecContext(ctx, `REPLACE INTO availability VALUES (?, ?)`, night.Date, night.AvailableUnits)
				if err != nil {
					return err
				}
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	// A service gives the account a Client instead of NoCatchUp, to fetch missed events.
	hook, err := receiver.Add(ctx, doorloom.Account{Name: "lakeside", Secrets: []string{vendor.Secret}, NoCatchUp: true})
	if err != nil {
		return err
	}

	property, err := vendor.AddProperty("lakeside", 4)
	if err != nil {
		return err
	}
	var events []doorloomtest.Event
	for i, nights := range [][2]string{{"2026-10-01", "2026-10-31"}, {"2026-10-10", "2026-10-12"}, {"2026-11-01", "2026-11-30"}} {
		if err := vendor.Block(property.ID, nights[0], nights[1], i+1); err != nil {
			return err
		}
		events = append(events, vendor.Take()...)
	}
	for _, event := range slices.Backward(events) {
		if err := deliver(ctx, hook, vendor.Webhook(event), receiver.Drain); err != nil {
			return err
		}
	}

	held, err := readCalendar(ctx, db)
	if err != nil {
		return fmt.Errorf("read the calendar: %w", err)
	}
	return errors.Join(
		expect(out, "nights held", len(held), 61),
		expect(out, "the calendar equals Doorloom's", maps.Equal(held, vendor.Availability(property.ID)), true),
	)
}

func readCalendar(ctx context.Context, db *sql.DB) (map[string]int, error) {
	rows, err := db.QueryContext(ctx, `SELECT night, units FROM availability`)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	calendar := map[string]int{}
	for rows.Next() {
		var night string
		var units int
		if err := rows.Scan(&night, &units); err != nil {
			return nil, err
		}
		calendar[night] = units
	}
	return calendar, rows.Err()
}
