package doorloom_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/oncekit/oncekit/doorloom"
)

// exampleDB returns a new SQLite database, and the function that removes it.
func exampleDB() (*sql.DB, func()) {
	dir, err := os.MkdirTemp("", "example")
	exampleCheck(err)
	db, err := sql.Open("sqlite", filepath.Join(dir, "app.db"))
	exampleCheck(err)
	_, err = db.Exec(`CREATE TABLE nights (property bigint, night text, free integer, PRIMARY KEY (property, night))`)
	exampleCheck(err)
	return db, func() {
		exampleCheck(db.Close())
		exampleCheck(os.RemoveAll(dir))
	}
}

func saveNights(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
	for _, night := range e.Dates {
		_, err := tx.ExecContext(ctx, `INSERT INTO nights VALUES ($1, $2, $3)
			ON CONFLICT (property, night) DO UPDATE SET free = excluded.free`,
			e.Property.ID, night.Date, night.AvailableUnits)
		if err != nil {
			return err
		}
	}
	return nil
}

// receive is what a service runs beside its HTTP server.
func receive(ctx context.Context, db *sql.DB, mux *http.ServeMux, client *doorloom.Client, secret string) error {
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{DB: db, OnAvailability: saveNights})
	if err != nil {
		return err
	}
	hook, err := receiver.Add(ctx, doorloom.Account{Name: "lakeside", Client: client, Secrets: []string{secret}})
	if err != nil {
		return err
	}
	mux.Handle("POST /doorloom", hook)
	return receiver.Run(ctx)
}

// Run fetches what happened before the service started, and ends with its context.
func ExampleReceiver_Run() {
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	exampleCheck(fake.Block(1, "2026-10-30", "2026-10-31", 1))
	fake.Flush()

	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- receive(ctx, db, http.NewServeMux(), client, fake.Secret) }()
	var nights int
	for deadline := time.Now().Add(time.Minute); nights == 0 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		_ = db.QueryRow(`SELECT count(*) FROM nights`).Scan(&nights)
	}
	stop()
	fmt.Println(nights, <-stopped)
	// Output: 2 <nil>
}

// One event is lost and another comes twice. The calendar still ends right.
func ExampleReceiver() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{DB: db, OnAvailability: saveNights})
	exampleCheck(err)
	hook, err := receiver.Add(ctx, doorloom.Account{Name: "lakeside", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)

	exampleCheck(fake.Block(1, "2026-10-30", "2026-11-02", 1))
	november := fake.Take()[1]
	hook.ServeHTTP(httptest.NewRecorder(), fake.Request(november))
	hook.ServeHTTP(httptest.NewRecorder(), fake.Request(november))
	exampleCheck(receiver.CatchUp(ctx, "lakeside")) // Run does these two by itself.
	exampleCheck(receiver.Drain(ctx))

	var soldOut int
	exampleCheck(db.QueryRow(`SELECT count(*) FROM nights WHERE free = 0`).Scan(&soldOut))
	fmt.Println(soldOut, "nights are sold out")
	// Output: 4 nights are sold out
}

func ExampleReceiver_RecordRevision() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	save := func(_ context.Context, _ *sql.Tx, b doorloom.Booking) error {
		fmt.Println("save revision", b.Revision)
		return nil
	}
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db,
		OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			return save(ctx, tx, e.Booking)
		},
	})
	exampleCheck(err)
	_, err = receiver.Add(ctx, doorloom.Account{Name: "lakeside", Client: client, NoWebhook: true})
	exampleCheck(err)
	made, err := fake.Book(1, "2026-10-30", "2026-11-01")
	exampleCheck(err)
	fake.Flush()
	booking, err := client.Bookings.Cancel(ctx, made.ID, "no show")
	exampleCheck(err)

	err = receiver.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		latest, err := receiver.RecordRevision(ctx, tx, "lakeside", booking)
		if err != nil || !latest {
			return err
		}
		return save(ctx, tx, booking)
	})

	exampleCheck(err)
	exampleCheck(receiver.CatchUp(ctx, "lakeside")) // The event of revision 1 comes, and is stale.
	exampleCheck(receiver.Drain(ctx))
	// Output: save revision 2
}

// On PostgreSQL, a handler can use pgx itself, or code that sqlc made for it.
func ExampleRawConn() {
	_ = doorloom.ReceiverConfig{
		OnBooking: func(ctx context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
			return doorloom.RawConn(ctx, func(driverConn *stdlib.Conn) error {
				conn := driverConn.Conn() // a *pgx.Conn, inside the transaction
				_, err := conn.Exec(ctx, `UPDATE stays SET status = $1 WHERE id = $2`, e.Booking.Status, e.Booking.ID)
				return err
			})
		},
	}
}
