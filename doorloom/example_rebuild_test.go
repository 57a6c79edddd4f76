package doorloom_test

import (
	"context"
	"fmt"

	"github.com/oncekit/oncekit/doorloom"
)

// A service takes over from older code, and loads the current state without running After.
func ExampleReceiver_Rebuild() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	exampleCheck(fake.Block(1, "2026-10-30", "2026-10-31", 1))
	lastHandled := fake.Take()[0].Sequence
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db, OnAvailability: saveNights,
		After: func(_ context.Context, e doorloom.Event) error {
			fmt.Println("news:", e.Meta().Type)
			return nil
		},
	})
	exampleCheck(err)

	_, err = receiver.Add(ctx, doorloom.Account{Name: "lakeside", Client: client, NoWebhook: true, StartAfter: lastHandled})
	exampleCheck(err)
	result, err := receiver.Rebuild(ctx, "lakeside", doorloom.RebuildOptions{
		Types:      []string{"availability.changed"},
		OnUnlisted: func(u doorloom.Unlisted) { fmt.Println("not rebuilt:", u.Window) },
	})

	exampleCheck(err)
	exampleCheck(receiver.Drain(ctx))
	var nights int
	exampleCheck(db.QueryRow(`SELECT count(*) FROM nights`).Scan(&nights))
	fmt.Printf("%+v, %d nights\n", result, nights)
	// Output: {Queued:1 Unlisted:0}, 2 nights
}
