package doctest

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

// serve has the README's receiver and outbox.
func serve(ctx context.Context, db *sql.DB, mux *http.ServeMux, rooms *doolae.Client, calendar *doorloom.Client, secret string) error {
	outbox, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: db})
	if err != nil {
		return err
	}
	if err := outbox.Add(ctx, doolae.Account{Name: "main", Client: rooms}); err != nil {
		return err
	}
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db,
		OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			notice := doolae.CreateNotification(map[string]int64{"booking": e.Booking.ID})
			return outbox.Queue(ctx, tx, doolae.Write{Account: "main", ID: fmt.Sprint(e.Account, "/", e.Sequence), Call: notice})
		},
	})
	if err != nil {
		return err
	}
	hook, err := receiver.Add(ctx, doorloom.Account{Name: "lakeside", Client: calendar, Secrets: []string{secret}})
	if err != nil {
		return err
	}
	mux.Handle("POST /doorloom", hook)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return receiver.Run(ctx) })
	group.Go(func() error { return outbox.Run(ctx) })
	return group.Wait()
}

func TestReadmesServiceNotifiesOfABooking(t *testing.T) {
	hotel, landlord := doorloomtest.NewServer(doorloomtest.Config{}), doolaetest.NewServer(doolaetest.Config{})
	defer hotel.Close()
	defer landlord.Close()
	calendar, err := doorloom.NewClient(doorloom.Config{APIKey: hotel.APIKey, BaseURL: hotel.URL})
	require.NoError(t, err)
	rooms, err := doolae.NewClient(doolae.Config{APIKey: landlord.APIKey, BaseURL: landlord.URL})
	require.NoError(t, err)
	property, err := hotel.AddProperty("lakeside", 1)
	require.NoError(t, err)
	_, err = hotel.Book(property.ID, "2026-10-01", "2026-10-02")
	require.NoError(t, err)
	hotel.Flush()

	ctx, stop := context.WithCancel(t.Context())
	db, stopped := testdb.SQLite(t).Open(t), make(chan error)
	go func() { stopped <- serve(ctx, db, http.NewServeMux(), rooms, calendar, hotel.Secret) }()
	assert.Eventually(t, func() bool { return len(landlord.Records(doolaetest.Notifications)) == 1 }, time.Minute, 5*time.Millisecond)
	stop()
	require.NoError(t, <-stopped)
}
