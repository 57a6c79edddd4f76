package doorloom_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/oncekit/oncekit/doorloom"
)

// A booking is cancelled before Doorloom has heard of it. Its writes go in order.
func ExampleOutbox() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	dir, err := os.MkdirTemp("", "oncekit-example-")
	exampleCheck(err)
	db, err := sql.Open("sqlite", filepath.Join(dir, "hotel.db"))
	exampleCheck(err)
	defer func() { exampleCheck(errors.Join(db.Close(), os.RemoveAll(dir))) }()
	checkIn, err := doorloom.ParseDate("2026-10-30")
	exampleCheck(err)
	stay := doorloom.BookingParams{
		ExternalID: "b-17", PropertyExternalID: "lakeside", Units: []doorloom.BookingUnit{{ExternalID: "lakeside-1"}},
		CheckIn: checkIn, CheckOut: checkIn.AddDays(2),
	}

	bookings, err := doorloom.NewOutbox(ctx, doorloom.OutboxConfig{
		DB: db,
		OnResult: func(_ context.Context, _ *sql.Tx, r doorloom.Result) error {
			if taken, ok := errors.AsType[*doorloom.UnavailableError](r.Err); ok {
				fmt.Println(r.ID, "is taken from", taken.Window.From)
				return nil
			}
			fmt.Println(r.ID, "is at revision", r.Booking.Revision, r.Err)
			return nil
		},
	})
	exampleCheck(err)
	exampleCheck(bookings.Add(ctx, doorloom.Account{Name: "lakeside", Client: client}))

	exampleCheck(bookings.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return errors.Join(
			bookings.Queue(ctx, tx, doorloom.Write{Account: "lakeside", ID: "b-17/create", Call: doorloom.CreateBooking(stay)}),
			bookings.Queue(ctx, tx, doorloom.Write{Account: "lakeside", ID: "b-17/cancel",
				Call: doorloom.CancelBooking(doorloom.BookingRef{ExternalID: "b-17"}, "no show")}),
		)
	}))
	exampleCheck(bookings.Drain(ctx)) // A service calls Run instead.
	// Output:
	// b-17/create is at revision 1 <nil>
	// b-17/cancel is at revision 2 <nil>
}
