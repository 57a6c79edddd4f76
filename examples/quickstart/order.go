package main

import (
	"context"
	"database/sql"
	"errors"
	"io"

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
	receiver, hook, err := receiveBIRP(ctx, shop, "orders", birp.ReceiverConfig{
		DB: db,
		// After runs at least once. The key from the event's id makes that one notification.
		After: func(ctx context.Context, e birp.Event) error {
			if e.Type != "order.confirmed" {
				return nil
			}
			body := map[string]string{"order_id": e.RecordID} // illustrative: DOOLAE documents no fields
			_, err := client.Notifications.Create(ctx, body, doolae.WithKey(doolae.KeyFor("order-confirmed", e.ID)))
			return err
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
	return expect(out, "notifications at DOOLAE", len(notifier.Records(doolaetest.Notifications)), 1)
}
