package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

// serveConsole serves the console, over a parked event and a write in doubt, until ctx ends.
func serveConsole(ctx context.Context, out io.Writer, db *sql.DB, address string) error {
	if !isLoopback(address) {
		return errors.New("this console has no password, so -console takes only a loopback address, such as 127.0.0.1:8080")
	}
	receiver, err := parkAnEvent(ctx, db)
	if err != nil {
		return err
	}
	clock := doolaetest.NewClock(time.Now().Add(-24 * time.Hour))
	notifier := doolaetest.NewServer(doolaetest.Config{Clock: clock})
	defer notifier.Close()
	outbox, err := putAWriteInDoubt(ctx, db, notifier, clock)
	if err != nil {
		return err
	}
	pages, err := console.New(console.Config{
		Operators:    []kit.Operator{receiver, outbox},
		ShowPayloads: true,
		// A service checks its own login here. The Host keeps out a site whose name was pointed at loopback.
		Authorize: func(_ http.ResponseWriter, r *http.Request) (string, bool) { return "you", isLoopback(r.Host) },
	})
	if err != nil {
		return err
	}

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	say(out, "\nThe console is at http://%s/, with a parked event and a write in doubt. Ctrl-C stops it.", listener.Addr())
	server := &http.Server{Handler: pages, ReadHeaderTimeout: 10 * time.Second}
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return receiver.Run(ctx) })
	work.Go(func() error { return outbox.Run(ctx) })
	context.AfterFunc(ctx, func() { _ = server.Close() })
	work.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return work.Wait()
}

func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

// parkAnEvent returns a receiver whose handler has refused a booking, and will take it on a retry.
func parkAnEvent(ctx context.Context, db *sql.DB) (*doorloom.Receiver, error) {
	var mended atomic.Bool
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db, Logger: slog.New(slog.DiscardHandler),
		OnBooking: func(_ context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
			if !mended.Load() {
				return doorloom.Park(fmt.Errorf("booking %d: no room is mapped to its unit", e.Booking.ID))
			}
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	const secret = "quickstart"
	hook, err := receiver.Add(ctx, doorloom.Account{Name: "lakeside", Secrets: []string{secret}, NoCatchUp: true})
	if err != nil {
		return nil, err
	}
	event := `{"id": "evt_1", "sequence": 1, "type": "booking.changed", "data": {"id": 4101, "revision": 1, "status": "confirmed"}}`
	err = deliver(ctx, hook, doorloomtest.SignedWebhook(secret, time.Now(), []byte(event)), receiver.Drain)
	mended.Store(true)
	return receiver, expectOne(ctx, receiver, kit.StateParked, err)
}

// putAWriteInDoubt returns an outbox that lost a reply, and was then stopped until the write's key had expired.
func putAWriteInDoubt(ctx context.Context, db *sql.DB, notifier *doolaetest.Server, clock *doolaetest.Clock) (*doolae.Outbox, error) {
	client, err := doolae.NewClient(doolae.Config{APIKey: notifier.APIKey, BaseURL: notifier.URL})
	if err != nil {
		return nil, err
	}
	outbox, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: db, Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	if err := outbox.Add(ctx, doolae.Account{Name: "main", Client: client}); err != nil {
		return nil, err
	}
	notifier.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})
	queued := outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		call := doolae.CreateNotification(map[string]string{"room_id": "room_1"})
		return outbox.Queue(ctx, tx, doolae.Write{Account: "main", ID: "notice/room_1/2026-10", Call: call})
	})
	lost := outbox.Drain(ctx)
	clock.Advance(24 * time.Hour)
	return outbox, expectOne(ctx, outbox, kit.StateInDoubt, errors.Join(queued, lost, outbox.Drain(ctx)))
}

// expectOne reports the failures that were staged only if they did not leave one item in that state.
func expectOne(ctx context.Context, op kit.Operator, state kit.State, staged error) error {
	n, err := op.Count(ctx, kit.Filter{State: state})
	if n != 1 {
		return errors.Join(fmt.Errorf("the %s has %d %s, not 1", op.Name(), n, state), err, staged)
	}
	return nil
}
