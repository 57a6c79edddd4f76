package main

import (
	"context"
	"database/sql"
	"errors"
	"io"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

func lostReply(ctx context.Context, out io.Writer, _ *sql.DB) error {
	say(out, "1. DOOLAE creates a bill, and the connection drops before the reply.")
	vendor := doolaetest.NewServer(doolaetest.Config{})
	defer vendor.Close()
	vendor.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})

	client, err := doolae.NewClient(doolae.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL})
	if err != nil {
		return err
	}
	month, err := doolae.ParseMonth("2026-10")
	if err != nil {
		return err
	}
	var reply doolae.Response
	bill, err := client.Bills.Create(ctx, doolae.BillParams{RoomID: "room_101", Month: month}, doolae.WithResponse(&reply))
	if err != nil {
		return err
	}

	say(out, "   The client retried under the same key, and got %s.", bill.ID)
	return errors.Join(
		expect(out, "requests sent", len(vendor.Requests()), 2),
		expect(out, "the reply was a replay", reply.Replayed, true),
		expect(out, "bills at DOOLAE", len(vendor.Records(doolaetest.Bills)), 1),
	)
}
