package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/kit"
)

// An outboxApp queues numbered bills, and commits the result of each to a mirror.
type outboxApp struct {
	app[*doolae.Outbox]
	vendor *billVendor
	client *doolae.Client
	month  doolae.Month
}

// newOutboxApp takes the defaults, but for the concurrency if the vendor names one.
func newOutboxApp(ctx context.Context, d *database, vendor *billVendor) (a *outboxApp, err error) {
	a = &outboxApp{vendor: vendor}
	if a.mirror, err = newMirror(ctx, d); err != nil {
		return nil, err
	}
	if a.month, err = doolae.ParseMonth(billMonth); err != nil {
		return nil, err
	}
	if a.client, err = doolae.NewClient(doolae.Config{APIKey: apiKey, BaseURL: vendor.url}); err != nil {
		return nil, err
	}
	cfg := doolae.OutboxConfig{DB: d.DB, OnResult: a.onResult, Options: doolae.OutboxOptions{Concurrency: vendor.concurrency}}
	if a.runner, err = doolae.NewOutbox(ctx, cfg); err != nil {
		return nil, err
	}
	return a, a.add(ctx, account)
}

func (a *outboxApp) add(ctx context.Context, name string) error {
	return a.runner.Add(ctx, doolae.Account{Name: name, Client: a.client})
}

func (a *outboxApp) onResult(ctx context.Context, tx *sql.Tx, r doolae.Result) error {
	c, err := changeOfBill(r.Object.ID)
	if err := errors.Join(r.Err, err); err != nil {
		return doolae.Park(err)
	}
	return a.save(ctx, tx, c)
}

// queue commits these bills in one transaction of the application's own.
func (a *outboxApp) queue(ctx context.Context, numbers ...int) error {
	return inTx(ctx, a.db, func(tx *sql.Tx) error { return a.queueIn(ctx, tx, numbers...) })
}

func (a *outboxApp) queueIn(ctx context.Context, tx kit.Tx, numbers ...int) error {
	for _, n := range numbers {
		job := numberedBill(n)
		call := doolae.CreateBill(doolae.BillParams{RoomID: job.Bill.RoomID, Month: a.month})
		if err := a.runner.Queue(ctx, tx, doolae.Write{Account: account, ID: job.ID, Lane: a.vendor.lane(n), Call: call}); err != nil {
			return err
		}
	}
	return nil
}
