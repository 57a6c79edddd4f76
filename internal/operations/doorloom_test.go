package operations

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
)

// doorloomVendor changes one night at a time, so that an event is applied whole or not at all.
type doorloomVendor struct {
	fakes   [accounts]*doorloomtest.Server
	changes int
	// latest has the newest event about each record.
	latest map[string]*event
}

const property = 1

func newDoorloomVendor() (vendor, error) {
	v := &doorloomVendor{latest: map[string]*event{}}
	for i := range v.fakes {
		v.fakes[i] = doorloomtest.NewServer(doorloomtest.Config{PageSize: 20})
		v.fakes[i].Close() // It is called in memory.
		if _, err := v.fakes[i].AddProperty("lakeside", 3); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v *doorloomVendor) newReceiver(ctx context.Context, r *replica) (kit.Receiver, func(int) error, error) {
	config := doorloom.ReceiverConfig{
		DB: r.pool, Clock: r.clock, Logger: r.log, Options: r.options(), Observer: observer{},
		OnRates: func(ctx context.Context, tx *sql.Tx, e doorloom.RatesChanged) error {
			return r.handle(ctx, tx, write{e.Account, e.ID, "price " + e.Dates[0].Date.String(), e.Dates[0].BasePrice.String()})
		},
	}
	if r.release.newer {
		config.OnAvailability = func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
			return r.handle(ctx, tx, write{e.Account, e.ID, "free " + e.Dates[0].Date.String(), strconv.Itoa(e.Dates[0].AvailableUnits.Or(-1))})
		}
		config.OnBooking = func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			return r.handle(ctx, tx, write{e.Account, e.ID, fmt.Sprint("booking ", e.Booking.ID), fmt.Sprint(e.Booking.Revision, e.Booking.Status)})
		}
	}
	if r.release.after {
		config.After = func(ctx context.Context, e doorloom.Event) error { return r.after(ctx, e.Meta().Account, e.Meta().ID) }
	}
	receiver, err := doorloom.NewReceiver(ctx, config)
	return receiver, func(account int) error {
		fake := v.fakes[account]
		client, err := doorloom.NewClient(doorloom.Config{APIKey: fake.APIKey, BaseURL: fake.URL, HTTPClient: r.httpClient(account, fake), Clock: r.clock})
		if err == nil {
			_, err = receiver.Add(ctx, doorloom.Account{Name: accountName(account), Client: client, Secrets: []string{fake.Secret}})
		}
		return err
	}, err
}

func night(n int) string {
	return time.Date(2027, time.January, 1+n, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
}

func (v *doorloomVendor) change(c change, newer bool) (events []*event, err error) {
	v.changes++
	fake, unused := v.fakes[c.account], 10+v.changes
	bookings := fake.Bookings()
	recent := len(bookings) - 1 - c.pick
	switch {
	case c.kind < 2:
		err = fake.SetRates(property, night(c.pick), night(c.pick), strconv.Itoa(v.changes))
	case c.kind < 4 || !newer:
		err = fake.SetRates(property, night(unused), night(unused), strconv.Itoa(v.changes))
	case c.kind == 4 && recent >= 0 && bookings[recent].Status != "cancelled":
		_, err = fake.CancelBooking(bookings[recent].ID)
	default:
		_, err = fake.Book(property, night(unused), night(unused+1))
	}
	for _, sent := range fake.Take() {
		parsed, err := doorloom.ParseEvent(sent.Body)
		if err != nil {
			return nil, err
		}
		record := fmt.Sprint(accountName(c.account), " ", doorloom.OrderKey(parsed), " ", parsed.Meta().Window.From)
		e := &event{id: sent.ID, about: record, body: sent.Body, listed: true, alone: true, lock: accountName(c.account) + doorloom.OrderKey(parsed)}
		if older := v.latest[record]; older != nil {
			older.replaced, older.alone, e.alone = true, false, false
		}
		v.latest[record], events = e, append(events, e)
	}
	return events, err
}

func (v *doorloomVendor) webhook(e *event, at time.Time) *http.Request {
	return doorloomtest.SignedWebhook(v.fakes[e.account].Secret, at, e.body)
}

func (v *doorloomVendor) state(account int) map[string]string {
	fake, state := v.fakes[account], map[string]string{}
	for date, price := range fake.Rates(property) {
		state["price "+date] = price
	}
	for date, free := range fake.Availability(property) {
		state["free "+date] = strconv.Itoa(free)
	}
	for _, b := range fake.Bookings() {
		state[fmt.Sprint("booking ", b.ID)] = fmt.Sprint(b.Revision, b.Status)
	}
	return state
}
