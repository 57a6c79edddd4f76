package main

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

func repeatedOrder(ctx context.Context, out io.Writer, db *sql.DB) error {
	say(out, "4. BIRP delivers order.confirmed three times, and a DOOLAE reply is lost.")
	shop := birptest.NewServer(birptest.Config{})
	defer shop.Close()
	notifier := doolaetest.NewServer(doolaetest.Config{})
	defer notifier.Close()
	notifier.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})

	client, err := doolae.NewClient(doolae.Config{APIKey: notifier.APIKey, BaseURL: notifier.URL})
	if err != nil {
		return err
	}
	outbox, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: db, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if err := outbox.Add(ctx, doolae.Account{Name: "main", Client: client}); err != nil {
		return err
	}
	receiver, hook, err := receiveBIRP(ctx, shop, "orders", birp.ReceiverConfig{
		DB: db,
		// The write commits with the step, which applies once. The outbox then sends it once.
		OnStep: func(ctx context.Context, tx *sql.Tx, e birp.Event) error {
			if e.Type != "order.confirmed" {
				return nil
			}
			body := map[string]string{"order_id": e.RecordID} // illustrative: DOOLAE documents no fields
			return outbox.Queue(ctx, tx, doolae.Write{Account: "main", ID: "confirmed/" + e.Account + "/" + e.ID, Call: doolae.CreateNotification(body)})
		},
	})
	if err != nil {
		return err
	}

	if err := errors.Join(shop.Put("order", "o1", nil), shop.Step("order", "o1", "confirmed")); err != nil {
		return err
	}
	for _, event := range shop.Take() {
		for range 3 {
			if err := deliver(ctx, hook, shop.Webhook(event), receiver.Drain); err != nil {
				return err
			}
		}
	}
	say(out, "   The handler queued a notification in its own transaction.")
	// A service calls Run, which retries by itself. Drain tries each write once.
	lost, retried := outbox.Drain(ctx), outbox.Drain(ctx)
	return errors.Join(retried,
		expect(out, "the outbox's first try failed", lost != nil, true),
		expect(out, "notifications at DOOLAE", len(notifier.Records(doolaetest.Notifications)), 1),
	)
}
