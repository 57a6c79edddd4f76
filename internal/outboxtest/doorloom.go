package outboxtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
)

var doorloomTests = []func(*rig){
	bookingIsCreatedChangedAndCancelledOnceThroughLostReplies, refusedCreateEndsTheBookingsWrites, changeThatDidNotLandIsSentAgain,
	bookingHasOneLaneUnderEitherID, oldOrUnkeyedCreateIsInDoubt, propertyThatExistsAfterALostReplyIsASuccess,
	changeThatTheBookingCannotShowNeedsAPerson, changeThatMayStillLandIsNotOvertaken, changeOfADeadSenderIsNotOvertaken,
	changeThatWasNotCreatedIsSentUnderANewID,
}

// hotel is a rig with a fake Doorloom that has one property of one unit.
type hotel struct {
	*rig
	fake   *doorloomtest.Server
	client *doorloom.Client
	outbox *doorloom.Outbox
	ended  chan doorloom.Result
}

func (r *rig) hotel(wire doorloom.Wire) *hotel {
	h := &hotel{rig: r, fake: doorloomtest.NewServer(doorloomtest.Config{Clock: r.clock}), ended: make(chan doorloom.Result, 10)}
	r.t.Cleanup(h.fake.Close)
	_, err := h.fake.AddProperty("lakeside", 1)
	r.NoError(err)
	h.client, err = doorloom.NewClient(doorloom.Config{APIKey: h.fake.APIKey, BaseURL: h.fake.URL, Clock: r.clock, HTTPClient: r.http, Wire: wire})
	r.NoError(err)
	h.outbox = h.replica(r.db, h.client)
	return h
}

func (h *hotel) replica(pool *sql.DB, client *doorloom.Client) *doorloom.Outbox {
	o, err := doorloom.NewOutbox(h.ctx, doorloom.OutboxConfig{
		DB: pool, Clock: h.clock, Logger: slog.New(slog.DiscardHandler),
		OnResult: func(ctx context.Context, tx *sql.Tx, result doorloom.Result) error {
			h.ended <- result
			return note(ctx, tx, result.ID, fmt.Sprint(result.Booking.ID, "@", result.Booking.Revision))
		},
	})
	h.NoError(err)
	h.NoError(o.Add(h.ctx, doorloom.Account{Name: home, Client: client}))
	return o
}

func (h *hotel) queue(id string, call doorloom.Call) {
	h.t.Helper()
	h.NoError(queueAll(h.ctx, h.outbox, doorloom.Write{Account: home, ID: id, Call: call}))
}

func (h *hotel) stay() doorloom.BookingParams {
	checkIn, err := doorloom.ParseDate("2026-10-30")
	h.NoError(err)
	return doorloom.BookingParams{
		ExternalID: "b-17", PropertyExternalID: "lakeside", Units: []doorloom.BookingUnit{{ExternalID: "lakeside-1"}},
		CheckIn: checkIn, CheckOut: checkIn.AddDays(2),
	}
}

// booked has the outbox create the stay.
func (h *hotel) booked() *hotel {
	h.queue("create", doorloom.CreateBooking(h.stay()))
	h.NoError(h.outbox.Drain(h.ctx))
	h.NoError((<-h.ended).Err)
	return h
}

var ours = doorloom.BookingRef{ExternalID: "b-17"}

func notes(text string) doorloom.BookingPatch {
	return doorloom.BookingPatch{Notes: doorloom.Some(text)}
}

func bookingIsCreatedChangedAndCancelledOnceThroughLostReplies(r *rig) {
	h := r.hotel(doorloom.Wire{})
	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.ServerError, Times: -1})
	patch := notes("late")
	patch.Pricing = doorloom.Some(doorloom.BookingPricing{Total: doorloom.Some(doorloom.Paise(499950))})
	h.queue("create", doorloom.CreateBooking(h.stay()))
	h.queue("update", doorloom.UpdateBooking(ours, patch))
	h.queue("cancel", doorloom.CancelBooking(ours, "no show"))
	r.ErrorContains(h.outbox.Drain(r.ctx), "502")

	h.fake.ClearFaults()
	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit, Method: http.MethodPost, Path: "/bookings/1/cancel"},
		doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit, Method: http.MethodPatch},
		doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit, Method: http.MethodPost})
	r.settle(h.outbox)

	r.Equal([]string{"create 1@1", "update 1@2", "cancel 1@3"}, r.results())
	booking, err := h.client.Bookings.Get(r.ctx, 1)
	r.NoError(err)
	r.Equal("3 cancelled late", fmt.Sprint(booking.Revision, " ", booking.Status, " ", booking.Notes))
	_, err = h.client.Bookings.Get(r.ctx, 2)
	r.ErrorIs(err, doorloom.ErrNotFound)
}

func refusedCreateEndsTheBookingsWrites(r *rig) {
	h := r.hotel(doorloom.Wire{})
	_, err := h.fake.Book(1, "2026-10-30", "2026-10-31")
	r.NoError(err)
	h.queue("create", doorloom.CreateBooking(h.stay()))
	h.queue("cancel", doorloom.CancelBooking(ours, "no show"))
	r.NoError(h.outbox.Drain(r.ctx))

	refusal := (<-h.ended).Err
	taken, ok := errors.AsType[*doorloom.UnavailableError](refusal)
	r.True(ok)
	r.Equal("2026-10-30", taken.Window.From.String())
	r.ErrorIs(refusal, doorloom.ErrNoWork)
	r.ErrorIs((<-h.ended).Err, doorloom.ErrNotCreated)
	r.Len(h.fake.Requests(), 1)
	r.Equal(kit.StateRefused, r.item(h.outbox, "cancel").State)
	r.ErrorIs(queueAll(r.ctx, h.outbox, doorloom.Write{Account: home, ID: "x", Call: doorloom.CancelBooking(doorloom.BookingRef{}, "")}), doorloom.ErrInvalidRequest)
	unstorable := doorloom.CancelBooking(doorloom.BookingRef{ExternalID: "b\x00"}, "")
	r.ErrorContains(queueAll(r.ctx, h.outbox, doorloom.Write{Account: home, ID: "x", Call: unstorable}), "the external id")
}

func changeThatDidNotLandIsSentAgain(r *rig) {
	h := r.hotel(doorloom.Wire{}).booked()
	patch := notes("ours")
	patch.IfRevision = doorloom.Some[int64](1)
	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.Drop, Method: http.MethodPatch})
	h.queue("update", doorloom.UpdateBooking(ours, patch))
	r.Error(h.outbox.Drain(r.ctx))
	_, err := h.client.Bookings.Update(r.ctx, 1, notes("theirs"))
	r.NoError(err)
	r.clock.Advance(48 * time.Hour)
	r.NoError(h.outbox.Drain(r.ctx))
	stale, ok := errors.AsType[*doorloom.RevisionError]((<-h.ended).Err)
	r.True(ok, "it is sent again with its IfRevision")
	r.EqualValues(2, stale.CurrentRevision)

	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.Drop, Method: http.MethodPost})
	h.queue("cancel", doorloom.CancelBooking(ours, "no show"))
	r.settle(h.outbox)
	r.EqualValues(3, (<-h.ended).Booking.Revision)
}

func changeThatTheBookingCannotShowNeedsAPerson(r *rig) {
	h := r.hotel(doorloom.Wire{}).booked()
	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit})
	h.queue("update", doorloom.UpdateBooking(ours, doorloom.BookingPatch{IfRevision: doorloom.Some[int64](1), Extra: map[string]int{"unlisted": 1}}))
	r.settle(h.outbox)
	r.Equal(kit.StateInDoubt, r.item(h.outbox, "update").State, "the 412 may be its own doing")
}

func bookingHasOneLaneUnderEitherID(r *rig) {
	h := r.hotel(doorloom.Wire{}).booked()
	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.ServerError, Method: http.MethodPatch, Times: 2})
	h.queue("update", doorloom.UpdateBooking(ours, notes("late")))
	h.queue("cancel", doorloom.CancelBooking(doorloom.BookingRef{ID: 1}, "no show"))
	r.settle(h.outbox)
	r.Equal([]string{"create 1@1", "update 1@2", "cancel 1@3"}, r.results())
}

func oldOrUnkeyedCreateIsInDoubt(r *rig) {
	for id, wait := range map[string]time.Duration{"old": 23 * time.Hour, "unkeyed": 0} {
		h := r.hotel(doorloom.Wire{NoIdempotency: wait == 0})
		h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit})
		stay := h.stay()
		stay.ExternalID = id
		h.queue(id, doorloom.CreateBooking(stay))
		r.Error(h.outbox.Drain(r.ctx))
		r.clock.Advance(wait)
		r.ErrorContains(h.outbox.Drain(r.ctx), "in doubt")
		r.Len(h.fake.Requests(), 1)
	}
}

func propertyThatExistsAfterALostReplyIsASuccess(r *rig) {
	h := r.hotel(doorloom.Wire{NoIdempotency: true})
	params := doorloom.PropertyParams{ExternalID: "hilltop", Name: "Hilltop", Units: []doorloom.UnitParams{{ExternalID: "hilltop-1", Name: "One"}}}
	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit}, doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit, Method: http.MethodPut})
	h.queue("create", doorloom.CreateProperty(params))
	h.queue("replace", doorloom.ReplaceProperty(doorloom.PropertyRef{ExternalID: "hilltop"}, params))
	h.queue("again", doorloom.CreateProperty(params))
	r.settle(h.outbox)

	r.Equal(doorloom.Result{Account: home, ID: "create", Property: doorloom.Property{ID: 2}, Existed: true}, <-h.ended)
	r.Equal(doorloom.Result{Account: home, ID: "replace", Property: doorloom.Property{ID: 2}}, <-h.ended)
	r.ErrorAs((<-h.ended).Err, new(*doorloom.ExistsError))
}

// loseFirstUpdate queues two updates, and has a replica send the first to a gateway that runs meanwhile and answers 504.
func (h *hotel) loseFirstUpdate(pool *sql.DB, meanwhile func()) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		meanwhile()
		w.WriteHeader(http.StatusGatewayTimeout)
	}))
	defer gateway.Close()
	client, err := doorloom.NewClient(doorloom.Config{APIKey: h.fake.APIKey, BaseURL: gateway.URL, Clock: h.clock})
	h.NoError(err)
	h.queue("first", doorloom.UpdateBooking(ours, notes("first")))
	h.queue("second", doorloom.UpdateBooking(ours, notes("second")))
	_ = h.replica(pool, client).RunOnce(h.ctx)
}

// landFirstUpdateLate lets the lost request reach Doorloom just within the AttemptTimeout.
func (h *hotel) landFirstUpdateLate() {
	h.NoError(h.outbox.RunOnce(h.ctx))
	h.clock.Advance(29 * time.Second)
	h.changed(0)(h.outbox.RetryAll(h.ctx, kit.Filter{State: kit.StateFailing}))
	h.NoError(h.outbox.RunOnce(h.ctx))
	h.Len(h.fake.Requests(), 1, "only the create")
	_, err := h.client.Bookings.Update(h.ctx, 1, notes("first"))
	h.NoError(err)

	h.clock.Advance(time.Second)
	h.NoError(h.outbox.RunOnce(h.ctx))
	h.Equal([]string{"create 1@1", "first 1@2", "second 1@3"}, h.results())
}

func changeThatMayStillLandIsNotOvertaken(r *rig) {
	h := r.hotel(doorloom.Wire{}).booked()
	h.loseFirstUpdate(r.db, func() {})
	h.landFirstUpdateLate()

	h.fake.Inject(doorloomtest.Fault{Kind: doorloomtest.Drop})
	h.queue("third", doorloom.UpdateBooking(ours, notes("third")))
	r.NoError(h.outbox.RunOnce(r.ctx))
	r.changed(1)(h.outbox.DiscardAll(r.ctx, kit.Filter{State: kit.StateFailing}))
}

func changeOfADeadSenderIsNotOvertaken(r *rig) {
	h, pool := r.hotel(doorloom.Wire{}).booked(), r.database.Open(r.t)
	h.loseFirstUpdate(pool, func() { _ = pool.Close() })
	r.lapseLeases(h.outbox)
	h.landFirstUpdateLate()
}

func changeThatWasNotCreatedIsSentUnderANewID(r *rig) {
	h, update := r.hotel(doorloom.Wire{}), doorloom.UpdateBooking(ours, notes("late"))
	h.queue("update", update)
	r.NoError(h.outbox.Drain(r.ctx))
	r.ErrorIs((<-h.ended).Err, doorloom.ErrNotCreated)
	h.booked()
	h.queue("update", update)
	h.queue("update/2", update)
	r.NoError(h.outbox.Drain(r.ctx))
	r.Equal([]string{"update 0@0", "create 1@1", "update/2 1@2"}, r.results())
}
