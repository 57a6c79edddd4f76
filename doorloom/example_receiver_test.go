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
	_, err = db.Exec(`CREATE TABLE nights (account text, property bigint, night text, free integer, PRIMARY KEY (account, property, night));
		CREATE TABLE stays (id bigint PRIMARY KEY, status text)`)
	exampleCheck(err)
	return db, func() {
		exampleCheck(db.Close())
		exampleCheck(os.RemoveAll(dir))
	}
}

func saveNights(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
	for _, night := range e.Dates {
		_, err := tx.ExecContext(ctx, `INSERT INTO nights VALUES ($1, $2, $3, $4)
			ON CONFLICT (account, property, night) DO UPDATE SET free = excluded.free`,
			e.Account, e.Property.ID, night.Date, night.AvailableUnits)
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
	hook.ServeHTTP(httptest.NewRecorder(), fake.Webhook(november))
	hook.ServeHTTP(httptest.NewRecorder(), fake.Webhook(november))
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
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db,
		OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			return setStatus(ctx, tx, e.Booking.ID, e.Booking.Status)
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
		newer, err := receiver.RecordRevision(ctx, tx, "lakeside", booking)
		if err != nil || !newer {
			return err
		}
		return setStatus(ctx, tx, booking.ID, "cancelled")
	})

	exampleCheck(err)
	exampleCheck(receiver.CatchUp(ctx, "lakeside")) // The event of the confirmed booking comes, and is stale.
	exampleCheck(receiver.Drain(ctx))
	var status string
	exampleCheck(db.QueryRow(`SELECT status FROM stays`).Scan(&status))
	fmt.Println(status)
	// Output: cancelled
}

func setStatus(ctx context.Context, tx *sql.Tx, id int64, status string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO stays VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET status = $2`, id, status)
	return err
}

// One route serves every account.
func ExampleReceiver_Handler() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{DB: db, OnAvailability: saveNights})
	exampleCheck(err)
	_, err = receiver.Add(ctx, doorloom.Account{Name: "lakeside", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)

	mux := http.NewServeMux()
	mux.HandleFunc("POST /doorloom/{account}", func(w http.ResponseWriter, r *http.Request) {
		receiver.Handler(r.PathValue("account")).ServeHTTP(w, r)
	})

	server := httptest.NewServer(mux)
	defer server.Close()
	fmt.Println(fake.Send(ctx, server.URL+"/doorloom/lakeside", fake.Ping()))
	fmt.Println(fake.Send(ctx, server.URL+"/doorloom/hilltop", fake.Ping()))
	// Output:
	// 200 <nil>
	// 404 <nil>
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
