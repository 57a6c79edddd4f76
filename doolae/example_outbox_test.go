package doolae_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

// exampleDB returns an SQLite database with a table of rooms, and the function that removes it.
func exampleDB() (*sql.DB, func()) {
	dir, err := os.MkdirTemp("", "oncekit-example-")
	exampleCheck(err)
	db, err := sql.Open("sqlite", filepath.Join(dir, "app.db"))
	exampleCheck(err)
	_, err = db.Exec(`CREATE TABLE rooms (number text PRIMARY KEY, doolae_id text, overdue boolean)`)
	exampleCheck(err)
	return db, func() { exampleCheck(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

// A notification is sent because the transaction that queued it commits.
func ExampleOutbox() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	notice := map[string]string{"room_id": "room_1", "month": "2026-10"}

	outbox, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: db})
	exampleCheck(err)
	err = outbox.Add(ctx, doolae.Account{Name: "main", Client: client})
	exampleCheck(err)

	err = outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE rooms SET overdue = true WHERE doolae_id = 'room_1'`); err != nil {
			return err
		}
		return outbox.Queue(ctx, tx, doolae.Write{
			Account: "main", ID: "overdue/room_1/2026-10", Lane: "room_1",
			Call: doolae.CreateNotification(notice),
		})
	})
	exampleCheck(err)

	exampleCheck(outbox.Drain(ctx)) // A service calls Run instead.
	fmt.Println(len(fake.Records(doolaetest.Notifications)))
	// Output: 1
}

// A tenant needs its room's id, so it is queued from the room's result.
func ExampleOutboxConfig_onResult() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	tenant := map[string]string{"name": "Nok"}

	var outbox *doolae.Outbox
	onResult := func(ctx context.Context, tx *sql.Tx, r doolae.Result) error {
		number, isRoom := strings.CutPrefix(r.ID, "room/")
		switch {
		case r.Err != nil:
			return doolae.Park(r.Err)
		case !isRoom:
			return nil
		case r.Object.ID == "":
			return doolae.Park(errors.New("the room exists, but DOOLAE did not give its id"))
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO rooms (number, doolae_id) VALUES ($1, $2)`, number, r.Object.ID); err != nil {
			return err
		}
		return outbox.Queue(ctx, tx, doolae.Write{Account: r.Account, ID: "tenant/" + number, Call: doolae.CreateTenant(r.Object.ID, tenant)})
	}
	outbox, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: db, OnResult: onResult})
	exampleCheck(err)
	exampleCheck(outbox.Add(ctx, doolae.Account{Name: "main", Client: client}))

	exampleCheck(outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		room := doolae.CreateRoom("property_1", map[string]string{"number": "101"})
		return outbox.Queue(ctx, tx, doolae.Write{Account: "main", ID: "room/101", Call: room})
	}))
	exampleCheck(outbox.Drain(ctx))
	fmt.Println(len(fake.Records(doolaetest.Rooms)), len(fake.Records(doolaetest.Tenants)))
	// Output: 1 1
}

// A reply is lost, and DOOLAE is not asked again until the key has expired. A person decides.
func ExampleOutbox_inDoubt() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	clock := doolaetest.NewClock(time.Now())
	outbox, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: db, Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	exampleCheck(err)
	exampleCheck(outbox.Add(ctx, doolae.Account{Name: "main", Client: client}))
	exampleCheck(outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return outbox.Queue(ctx, tx, doolae.Write{Account: "main", ID: "welcome/101", Call: doolae.CreateMessage(map[string]string{})})
	}))

	fake.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})
	exampleCheck(outbox.RunOnce(ctx))
	clock.Advance(24 * time.Hour)
	exampleCheck(outbox.RunOnce(ctx))

	writes, err := outbox.List(ctx, kit.Filter{State: kit.StateInDoubt}, 0, 100)
	exampleCheck(err)
	wasSent := len(fake.Records(doolaetest.Messages)) > 0
	_, err = outbox.Resolve(ctx, kit.Filter{ID: writes[0].ID}, wasSent)
	exampleCheck(err)

	writes, err = outbox.Lookup(ctx, "main", "welcome/101")
	fmt.Println(writes[0].State, err)
	// Output: sent <nil>
}
