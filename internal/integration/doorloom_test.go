package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// hotel is a fake Doorloom with one property of nine units, and a receiver that
// holds its availability.
type hotel struct {
	*doorloom.Receiver
	w        *world
	vendor   *doorloomtest.Server
	client   *doorloom.Client
	property int64
	hook     http.Handler
}

func newHotel(w *world, cfg doorloomtest.Config) *hotel {
	cfg.Clock, cfg.Secret = w.clock, secret
	h := &hotel{w: w, vendor: doorloomtest.NewServer(cfg)}
	w.t.Cleanup(h.vendor.Close)
	property, err := h.vendor.AddProperty("lakeside", 9)
	require.NoError(w.t, err)
	h.property = property.ID
	h.client, err = doorloom.NewClient(doorloom.Config{APIKey: h.vendor.APIKey, BaseURL: h.vendor.URL, Retry: doorloom.RetryPolicy{MaxAttempts: 1}})
	require.NoError(w.t, err)
	return h.replica()
}

func (h hotel) replica() *hotel {
	h.Receiver = h.w.doorloom(doorloom.ReceiverConfig{
		Options: doorloom.ReceiverOptions{PollInterval: 10 * time.Millisecond},
		OnAvailability: func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
			for _, night := range e.Dates {
				if err := hold(ctx, tx, night.Date.String(), night.AvailableUnits.String()); err != nil {
					return err
				}
			}
			clear(e.Dates) // The event is the handler's to spoil.
			return addEffect(ctx, tx, fmt.Sprint(e.Sequence, " ", e.Window, " late=", e.Late))
		},
	})
	var err error
	h.hook, err = h.Add(h.w.t.Context(), doorloom.Account{Name: "a", Client: h.client, Secrets: []string{secret}})
	require.NoError(h.w.t, err)
	return &h
}

// block returns the event of one change.
func (h *hotel) block(from, to string, units int) doorloomtest.Event {
	require.NoError(h.w.t, h.vendor.Block(h.property, from, to, units))
	events := h.vendor.Events()
	return events[len(events)-1]
}

func (h *hotel) deliver(events ...doorloomtest.Event) {
	for _, event := range events {
		require.Equal(h.w.t, http.StatusOK, serve(h.hook, h.vendor.Webhook(event)))
	}
}

func (h *hotel) truth() map[string]string {
	truth := map[string]string{}
	for night, units := range h.vendor.Availability(h.property) {
		truth[night] = fmt.Sprint(units)
	}
	require.NotEmpty(h.w.t, truth)
	return truth
}

// started runs the receiver until its first catch-up is over.
func (h *hotel) started() {
	h.w.run(h)
	eventually(h.w.t, h.w.clock.Now(), func() time.Time { return h.w.stats(h).LastCatchUp })
}

func TestLateWindowAppliesOnlyToNightsThatNothingNewerCovers(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		month, few := h.block("2026-10-01", "2026-10-31", 1), h.block("2026-10-10", "2026-10-12", 2)
		h.deliver(few)
		w.drain(h)
		h.deliver(month)
		w.drain(h)
		require.Equal(t, h.truth(), w.held())
		require.Equal(t, []string{
			"1 {2026-10-01 2026-10-09} late=true", "1 {2026-10-13 2026-10-31} late=true", "2 {2026-10-10 2026-10-12} late=false",
		}, w.effects())
	})
}

func TestWindowAcrossMonthsIsOrderedPerNight(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		for _, body := range []string{
			`{"id":2,"sequence":2,"window":{"from":"2027-01-01","to":"2027-01-01"},"data":{"dates":[{"date":"2027-01-01","available_units":2}]}`,
			`{"id":1,"sequence":1,"window":{"from":"2026-12-31","to":"2027-01-02"},"data":{"dates":[
				{"date":"2026-12-31","available_units":1},{"date":"2027-01-01","available_units":1},{"date":"2027-01-02"}]}`,
		} {
			require.Equal(t, http.StatusOK, w.post(h.hook, body+`,"type":"availability.changed","property":{"doorloom_id":1}}`))
			w.drain(h)
		}
		require.Equal(t, map[string]string{"2026-12-31": "1", "2027-01-01": "2", "2027-01-02": "unset"}, w.held())
	})
}

func TestDeadLetteredOctoberIsFetchedWhenNovemberArrives(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		h.started()
		for units := 1; units <= 9; units++ {
			h.deliver(h.block("2026-10-01", "2026-10-31", units))
			h.vendor.Take()
		}
		require.NoError(t, h.vendor.DeadLetter(h.block("2026-10-01", "2026-10-31", 3).Sequence))
		h.deliver(h.block("2026-11-01", "2026-11-30", 4))
		eventually(t, h.truth(), w.held)
		eventually(t, int64(11), func() int64 { return w.stats(h).Cursor })
		requests := h.vendor.Requests()
		require.Len(t, requests, 2, "one listing at start, and one for the gap")
		require.Equal(t, "9", requests[1].Query.Get("after_sequence"))
	})
}

func TestMissedLastEventIsFetchedAtTheNextInterval(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		h.started()
		h.deliver(h.block("2026-11-01", "2026-11-30", 4))
		require.NoError(t, h.vendor.DeadLetter(h.block("2026-10-01", "2026-10-31", 3).Sequence))
		eventually(t, h.truth(), func() map[string]string {
			w.clock.Advance(time.Second)
			return w.held()
		})
	})
}

func TestAccountWithNoEndpointIsKeptByCatchUpAlone(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{PageSize: 2})
		hook, err := h.Add(t.Context(), doorloom.Account{Name: "a", Client: h.client, NoWebhook: true})
		require.NoError(t, err)
		require.Equal(t, http.StatusUnauthorized, serve(hook, h.vendor.Webhook(h.block("2026-01-01", "2026-07-31", 1))))
		h.started()
		eventually(t, h.truth(), w.held)
	})
}

func TestCursorMovesWithEachPageAndStopsAtAFailure(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{PageSize: 2})
		h.deliver(h.block("2026-01-01", "2026-07-31", 1))
		h.vendor.Inject(doorloomtest.Fault{Kind: doorloomtest.ServerError, Skip: 2})
		require.ErrorContains(t, h.CatchUp(t.Context(), "a"), "502")
		stats := w.stats(h)
		require.Contains(t, stats.CatchUpError, "502")
		require.Equal(t, doorloom.Stats{Account: "a", Pending: 5, Cursor: 4, CursorLag: 3, CatchUpError: stats.CatchUpError}, stats)

		require.NoError(t, h.replica().CatchUp(t.Context(), "a"))
		w.drain(h)
		require.Equal(t, h.truth(), w.held())
		require.Equal(t, doorloom.Stats{Account: "a", Cursor: 7, LastCatchUp: start}, w.stats(h))
		require.Len(t, w.effects(), 7)
	})
}

func TestSequencesThatTheListingPassesAreCountedAndNameTheRemedy(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		h.block("2026-01-01", "2026-05-31", 1)
		h.deliver(h.vendor.Events()[1])
		h.vendor.Expire(3)
		require.NoError(t, h.CatchUp(t.Context(), "a"))
		require.Equal(t, doorloom.Stats{Account: "a", Pending: 3, Cursor: 5, Missed: 2, LastCatchUp: start}, w.stats(h))
		require.Contains(t, w.logs.String(), "POST /sync")
		for _, request := range h.vendor.Requests() {
			require.Equal(t, http.MethodGet, request.Method)
		}
	})
}

func TestCatchUpRunsOnOneReplicaAtATime(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var inside atomic.Int32
		h := newHotel(w, doorloomtest.Config{OnReply: func(*http.Request) {
			defer inside.Add(-1)
			assert.EqualValues(t, 1, inside.Add(1))
			time.Sleep(20 * time.Millisecond)
		}})
		var replicas sync.WaitGroup
		for _, replica := range []*hotel{h, h.replica(), h.replica(), h} {
			replicas.Go(func() { assert.NoError(t, replica.CatchUp(t.Context(), "a")) })
		}
		replicas.Wait()
		require.Len(t, h.vendor.Requests(), 4)
	})
}

func TestOlderEventDoesNotUndoOwnWrite(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		record := func(revision int64) (latest bool) {
			require.NoError(t, b.Tx(t.Context(), func(ctx context.Context, tx *sql.Tx) (err error) {
				latest, err = b.RecordRevision(ctx, tx, "a", doorloom.Booking{ID: 7, Revision: revision})
				return err
			}))
			return latest
		}
		require.True(t, record(3))
		b.deliver(booking(1, 7, 2), booking(2, 7, 3), booking(3, 7, 5))
		w.drain(b)
		require.Equal(t, []string{"e2", "e3"}, w.effects(), "the echo applies, and the older event does not")
		require.False(t, record(4))
		require.False(t, record(5), "the reply to a write must not replace its echo, which says more")
	})
}

func TestEachTypeReachesItsOwnHandlerAndTheRestReachOnOther(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		h.Receiver = w.doorloom(doorloom.ReceiverConfig{
			OnAvailability: noting[doorloom.AvailabilityChanged]("typed"), OnRates: noting[doorloom.RatesChanged]("typed"),
			OnRestrictions: noting[doorloom.RestrictionsChanged]("typed"), OnInventory: noting[doorloom.InventoryChanged]("typed"),
			OnProperty: noting[doorloom.PropertyChanged]("typed"), OnOther: noting[doorloom.Event]("other"),
		})
		var err error
		h.hook, err = h.Add(t.Context(), doorloom.Account{Name: "a", Client: h.client, Secrets: []string{secret}})
		require.NoError(t, err)
		_, err = h.vendor.Book(h.property, "2026-10-01", "2026-10-02")
		require.NoError(t, err)
		require.NoError(t, h.vendor.SetRates(h.property, "2026-10-01", "2026-10-02", "1.5"))
		require.NoError(t, h.vendor.SetRestrictions(h.property, "2026-10-01", "2026-10-02", doorloomtest.Restriction{MinNights: 2}))
		require.NoError(t, h.vendor.SetUnits(h.property, 3))
		require.NoError(t, h.vendor.RenameProperty(h.property, "Lakeview"))
		h.deliver(append(h.vendor.Take(), h.vendor.Ping())...)
		require.Equal(t, http.StatusOK, w.post(h.hook, `{"id":"p","sequence":7,"type":"ping"}`))
		require.Equal(t, http.StatusOK, w.post(h.hook, `{"id":"n","sequence":8,"type":"review.added"}`))
		w.drain(h)
		require.Equal(t, strings.Split("other booking.changed,other review.added,typed availability.changed,"+
			"typed inventory.changed,typed property.changed,typed rates.changed,typed restrictions.changed", ","), w.effects())
		require.EqualValues(t, 8, w.stats(h).Cursor)
	})
}

func noting[E doorloom.Event](handler string) func(context.Context, *sql.Tx, E) error {
	return func(ctx context.Context, tx *sql.Tx, e E) error { return addEffect(ctx, tx, handler+" "+e.Meta().Type) }
}
