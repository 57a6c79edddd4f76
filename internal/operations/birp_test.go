package operations

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/kit"
)

// birpVendor has products that change and are deleted, categories that are written once, and orders that have a step.
type birpVendor struct {
	fakes   [accounts]*birptest.Server
	clock   *birptest.Clock
	now     func() time.Time
	changes int
}

func newBIRPVendor(now func() time.Time) (vendor, error) {
	v := &birpVendor{clock: birptest.NewClock(now()), now: now}
	for i := range v.fakes {
		v.fakes[i] = birptest.NewServer(birptest.Config{Clock: v.clock, PageSize: 5})
		v.fakes[i].Close() // It is called in memory.
		// A record that stays shows that the key is the account's.
		if err := v.fakes[i].Seed("product", 1, func(int) (string, any) { return "anchor", nil }); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func recordName[R ~string](resource R, id string) string { return string(resource) + " " + id }

func (v *birpVendor) newReceiver(ctx context.Context, r *replica) (kit.Receiver, func(int) error, error) {
	records := birp.HandleRecords(func(ctx context.Context, tx *sql.Tx, record birp.Record[json.RawMessage]) error {
		w := write{record.Account, eventID(ctx), recordName(record.Resource, record.ID), string(record.Raw)}
		if record.Resource == birp.Order { // OnStep follows in the same transaction, so only that may misbehave.
			w.effect = ""
			return r.store(ctx, tx, w)
		}
		return r.handle(ctx, tx, w)
	}, func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
		return r.handle(ctx, tx, write{d.Account, eventID(ctx), recordName(d.Resource, d.ID), ""})
	})
	config := birp.ReceiverConfig{
		DB: r.pool, Clock: r.clock, Logger: r.log, Options: r.options(), Observer: observer{},
		Records: map[birp.Resource]birp.RecordHandlers{birp.Product: records},
	}
	if r.release.newer {
		config.Records[birp.Category], config.Records[birp.Order] = records, records
		config.OnStep = func(ctx context.Context, tx *sql.Tx, e birp.Event) error {
			return r.handle(ctx, tx, write{account: e.Account, effect: e.ID})
		}
	}
	if r.release.after {
		config.After = func(ctx context.Context, e birp.Event) error { return r.after(ctx, e.Account, e.ID) }
	}
	receiver, err := birp.NewReceiver(ctx, config)
	return receiver, func(account int) error {
		fake := v.fakes[account]
		client, err := birp.NewClient(birp.Config{APIKey: fake.APIKey, BaseURL: fake.URL, HTTPClient: r.httpClient(account, fake), Clock: r.clock})
		if err == nil {
			_, err = receiver.Add(ctx, birp.Account{Name: accountName(account), Client: client, Secrets: []string{fake.Secret}})
		}
		return err
	}, err
}

func (v *birpVendor) change(c change, newer bool) (events []*event, err error) {
	v.changes++
	v.clock.Advance(v.now().Sub(v.clock.Now()))
	fake, fields := v.fakes[c.account], map[string]int{"version": v.changes}
	resource, id := "product", fmt.Sprint("p", c.pick)
	switch {
	case c.kind == 0 && fake.Records(resource)[id] != nil:
		err = fake.Delete(resource, id)
	case c.kind < 2 || !newer:
		err = fake.Put(resource, id, fields)
	case c.kind == 2:
		resource, id = "category", fmt.Sprint("c", v.changes)
		err = fake.Put(resource, id, fields)
	default:
		resource, id = "order", fmt.Sprint("o", v.changes)
		if err = fake.Seed(resource, 1, func(int) (string, any) { return id, fields }); err == nil {
			err = fake.Step(resource, id, "confirmed")
		}
	}
	for _, sent := range fake.Take() {
		about, changing := accountName(c.account)+" "+sent.Type+" "+id, resource == "product"
		events = append(events, &event{id: sent.ID, about: about, body: sent.Body, value: string(fake.Records(resource)[id]), replaced: changing, alone: !changing})
	}
	return events, err
}

func (v *birpVendor) webhook(e *event, at time.Time) *http.Request {
	return birptest.SignedWebhook(v.fakes[e.account].Secret, at, e.body)
}

func (v *birpVendor) state(account int) map[string]string {
	state := map[string]string{}
	for _, resource := range []string{"product", "category", "order"} {
		for id, record := range v.fakes[account].Records(resource) {
			state[recordName(resource, id)] = string(record)
		}
	}
	return state
}
