package doorloom_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// exampleClient returns a client of a fake that has one property of one unit.
func exampleClient() (*doorloom.Client, *doorloomtest.Server) {
	fake := doorloomtest.NewServer(doorloomtest.Config{})
	_, err := fake.AddProperty("lakeside", 1)
	exampleCheck(err)
	client, err := doorloom.NewClient(doorloom.Config{APIKey: fake.APIKey, BaseURL: fake.URL})
	exampleCheck(err)
	return client, fake
}

func exampleCheck(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleBookings_Create() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	checkIn, err := doorloom.ParseDate("2026-10-30")
	exampleCheck(err)

	for range 2 {
		booking, err := client.Bookings.Create(ctx, doorloom.BookingParams{
			ExternalID:         "stay-17",
			PropertyExternalID: "lakeside",
			Units:              []doorloom.BookingUnit{{ExternalID: "lakeside-1", Adults: doorloom.Some(2)}},
			CheckIn:            checkIn,
			CheckOut:           checkIn.AddDays(2),
			Pricing:            doorloom.BookingPricing{Total: doorloom.Some(doorloom.Paise(499900)), Currency: "INR"},
		})
		if taken, ok := errors.AsType[*doorloom.UnavailableError](err); ok {
			fmt.Println("taken from", taken.Window.From, "to", taken.Window.To)
			continue
		}
		fmt.Println("booked at revision", booking.Revision, err)
	}
	// Output:
	// booked at revision 1 <nil>
	// taken from 2026-10-30 to 2026-10-31
}

func ExampleBookings_Update() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	booking, err := fake.Book(1, "2026-10-30", "2026-11-01")
	exampleCheck(err)
	_, err = fake.ChangeBooking(booking.ID, "2026-10-30", "2026-11-02")
	exampleCheck(err)

	_, err = client.Bookings.Update(ctx, booking.ID, doorloom.BookingPatch{
		IfRevision: doorloom.Some(booking.Revision),
		Notes:      doorloom.Null[string](),
	})
	if conflict, ok := errors.AsType[*doorloom.RevisionError](err); ok {
		fmt.Println("read it again: it is at revision", conflict.CurrentRevision)
	}
	// Output: read it again: it is at revision 2
}

func ExampleProperties_CreateMany() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	properties := []doorloom.PropertyParams{{ExternalID: "hilltop", Name: "Hilltop"}, {ExternalID: "lakeside", Name: "Lakeside"}}

	created, err := client.Properties.CreateMany(ctx, properties)
	if bulk, ok := errors.AsType[*doorloom.BulkError](err); ok {
		for _, row := range bulk.Failed {
			fmt.Println(row.ExternalID, "failed:", row.Err)
		}
	}
	fmt.Println(len(created), "created")
	// Output:
	// lakeside failed: property 1 has this external id
	// 1 created
}

func ExampleEvents_List() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	exampleCheck(fake.SetRates(1, "2026-10-31", "2026-11-01", "2499.50"))
	fake.Flush()

	var cursor doorloom.Cursor
	for event, err := range client.Events.List(ctx, cursor.Position) {
		exampleCheck(err)
		if rates, ok := event.(doorloom.RatesChanged); ok {
			fmt.Println(rates.Dates[0].Date, rates.Dates[0].BasePrice)
		}
		cursor.Observe(event.Meta().Sequence)
		cursor.Pass(event.Meta().Sequence)
	}
	fmt.Println("cursor", cursor.Position)
	// Output:
	// 2026-10-31 2499.5
	// 2026-11-01 2499.5
	// cursor 2
}

func ExampleParseEvent() {
	const secret = "webhook secret"
	req := doorloomtest.SignedWebhook(secret, time.Now(),
		[]byte(`{"id":"e1","sequence":7,"type":"booking.changed","data":{"id":31,"revision":2}}`))
	body, err := io.ReadAll(req.Body)
	exampleCheck(err)

	verify, err := doorloom.NewVerifier(doorloom.VerifierConfig{Secrets: []string{secret}})
	exampleCheck(err)
	exampleCheck(verify(req.Header, body))
	event, err := doorloom.ParseEvent(body)
	exampleCheck(err)
	if changed, ok := event.(doorloom.BookingChanged); ok {
		fmt.Println(changed.Booking.ID, changed.Booking.Revision)
	}
	// Output: 31 2
}

// An event for all of October arrives after a newer one for three of its nights.
func ExampleMarks() {
	_, fake := exampleClient()
	defer fake.Close()
	exampleCheck(fake.Block(1, "2026-10-01", "2026-10-31", 1))
	older := fake.Take()[0]
	exampleCheck(fake.Block(1, "2026-10-10", "2026-10-12", 0))
	newer := fake.Take()[0]

	stored := map[string]doorloom.Marks{}
	for _, body := range [][]byte{newer.Body, older.Body} {
		event, err := doorloom.ParseEvent(body)
		exampleCheck(err)
		key := doorloom.OrderKey(event)
		marks := stored[key]
		for _, part := range marks.Admit(event) {
			fmt.Println("replace", part.Meta().Window)
		}
		stored[key] = marks
	}
	// Output:
	// replace {2026-10-10 2026-10-12}
	// replace {2026-10-01 2026-10-09}
	// replace {2026-10-13 2026-10-31}
}
