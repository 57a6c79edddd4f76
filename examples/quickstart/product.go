package main

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
)

type product struct {
	Name string `json:"name"`
}

func staleUpdate(ctx context.Context, out io.Writer, db *sql.DB) error {
	say(out, "3. BIRP renames a product twice, and the older update arrives last.")
	clock := birptest.NewClock(time.Now())
	vendor := birptest.NewServer(birptest.Config{Clock: clock})
	defer vendor.Close()

	saves := 0
	save := func(ctx context.Context, tx *sql.Tx, r birp.Record[product]) error {
		saves++
		_, err := tx.ExecContext(ctx, `REPLACE INTO products VALUES (?, ?)`, r.ID, r.Data.Name)
		return err
	}
	remove := func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM products WHERE id = ?`, d.ID)
		return err
	}
	receiver, hook, err := receiveBIRP(ctx, vendor, "catalogue", birp.ReceiverConfig{
		DB: db, Clock: clock,
		Records: map[birp.Resource]birp.RecordHandlers{birp.Product: birp.HandleRecords(save, remove)},
	})
	if err != nil {
		return err
	}

	var events []birptest.Event
	for _, name := range []string{"Tea", "Green tea", "Jasmine tea"} {
		clock.Advance(time.Minute)
		if err := vendor.Put("product", "p1", product{name}); err != nil {
			return err
		}
		events = append(events, vendor.Take()...)
	}
	slices.Reverse(events[1:])
	for _, event := range events {
		if err := deliver(ctx, hook, vendor.Webhook(event), receiver.Drain); err != nil {
			return err
		}
	}

	var name string
	if err := db.QueryRowContext(ctx, `SELECT name FROM products WHERE id = 'p1'`).Scan(&name); err != nil {
		return err
	}
	return errors.Join(
		expect(out, "stale events skipped", len(events)-saves, 1),
		expect(out, "name held", name, "Jasmine tea"),
	)
}

// receiveBIRP returns a receiver with one account at vendor, and its endpoint.
func receiveBIRP(ctx context.Context, vendor *birptest.Server, name string, cfg birp.ReceiverConfig) (*birp.Receiver, http.Handler, error) {
	client, err := birp.NewClient(birp.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL})
	if err != nil {
		return nil, nil, err
	}
	receiver, err := birp.NewReceiver(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	hook, err := receiver.Add(ctx, birp.Account{Name: name, Client: client, Secrets: []string{vendor.Secret}})
	return receiver, hook, err
}
