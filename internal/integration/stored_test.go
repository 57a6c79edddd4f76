package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

// availability returns the event with this sequence, for some days of October 2026.
func availability(sequence, from, to int) string {
	var dates []string
	for d := from; d <= to; d++ {
		dates = append(dates, fmt.Sprintf(`{"date":"2026-10-%02d","available_units":%d}`, d, sequence))
	}
	return fmt.Sprintf(`{"id":"e%d","sequence":%[1]d,"type":"availability.changed","property":{"doorloom_id":1},`+
		`"window":{"from":"2026-10-%02d","to":"2026-10-%02d"},"data":{"dates":[%s]}}`, sequence, from, to, strings.Join(dates, ","))
}

// change returns a BIRP event that occurred some minutes after the start.
func change(id, eventType, record string, minute int) birptest.Event {
	at := start.Add(time.Duration(minute) * time.Minute).Format(time.RFC3339)
	return birptest.Event{Body: fmt.Appendf(nil, `{"id":%q,"type":%q,"occurred_at":%q,"data":{"id":%q,"updated_at":%[3]q,"n":%[5]d}}`,
		id, eventType, at, record, minute)}
}

// Each dump in testdata is a database that a release left behind. Both vendors
// have an account "a", with:
//
//	          finished                     parked        pending
//	Doorloom  e1 booking 1 at revision 3   e4 booking 4  e5 booking 5
//	          e3 October 10 to 12                        e6 booking 6, only its After left
//	BIRP      b1 product p1 at minute 10   b3 unreadable b4 order o1 confirmed
//	          b2 product p2 deleted at 10                product p9 from a listing
func TestStoredDataOfEveryReleaseOpensAndGoesOnWorking(t *testing.T) {
	versions, err := filepath.Glob("testdata/v*")
	require.NoError(t, err)
	require.NotEmpty(t, versions)
	for _, version := range versions {
		t.Run(filepath.Base(version), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				dump, err := os.ReadFile(filepath.Join(version, filepath.Base(t.Name())+".sql")) //nolint:gosec // It is test data.
				require.NoError(t, err)
				w.exec(string(dump))
				w.clock.Advance(time.Hour)
				resumeDoorloom(t, w)
				w.exec(`DELETE FROM effects; DELETE FROM held`)
				resumeBIRP(t, w)
				if filepath.Base(version) != "v1" {
					resumeVersion2(t, w)
				}
			})
		})
	}
}

func resumeDoorloom(t *testing.T, w *world) {
	afters := make(chan string, 10)
	b := w.bookings(doorloom.ReceiverConfig{
		OnAvailability: func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
			return addEffect(ctx, tx, fmt.Sprint(e.ID, e.Window, e.Late))
		},
		After: func(_ context.Context, e doorloom.Event) error {
			afters <- e.Meta().ID
			return nil
		},
	})
	require.Equal(t, doorloom.Stats{
		Account: "a", Pending: 2, Failing: 1, OldestPending: time.Hour, Parked: 1, LastCatchUp: start, Cursor: 1, CursorLag: 5,
	}, w.stats(b))
	parked := w.parked(b)[0]
	require.Equal(t, []string{"e4", "broken", booking(4, 4, 1)}, []string{parked.EventID, parked.Reason, string(parked.Body)})
	require.NoError(t, b.Retry(t.Context(), parked.ID))

	b.deliver(booking(1, 1, 3), booking(7, 1, 2), availability(2, 9, 13)) // a repeat, a stale one and a late one
	require.EqualValues(t, 5, w.stats(b).Pending)
	w.drain(b)
	require.ElementsMatch(t, []string{"e2{2026-10-09 2026-10-09} true", "e2{2026-10-13 2026-10-13} true", "e4", "e5"}, w.effects())
	require.Len(t, afters, 5)
	require.ElementsMatch(t, []string{"e2", "e2", "e4", "e5", "e6"}, []string{<-afters, <-afters, <-afters, <-afters, <-afters})
	require.EqualValues(t, 7, w.stats(b).Cursor)
}

func resumeBIRP(t *testing.T, w *world) {
	s := newShop(w).replica(birp.ReceiverConfig{
		OnStep: func(ctx context.Context, tx *sql.Tx, e birp.Event) error { return addEffect(ctx, tx, e.ID) },
	}, nil)
	require.Equal(t, "b3", w.parked(s)[0].EventID)
	s.deliver(change("b1", "order.confirmed", "o2", 10)) // Its id is known.
	s.deliver(change("b5", "product.updated", "p1", 9), change("b6", "product.updated", "p2", 9))
	s.deliver(change("b7", "product.updated", "p1", 10)) // Its content is what is held, so it needs no read.
	w.drain(s)
	require.Equal(t, []string{"b4"}, w.effects())
	require.Equal(t, map[string]string{"product/p1": "10", "product/p9": "9", "order/o1": "11"}, w.held())
	require.Empty(t, s.vendor.Requests())

	_ = s.Reconcile(t.Context(), "a", birp.ReconcileOptions{}) // Only its first request matters.
	for _, request := range s.vendor.Requests() {
		if request.Path == "/products" && request.Method == http.MethodGet {
			require.Equal(t, "2026-10-01T08:55:00Z", request.Query.Get("updated_since"))
			return
		}
	}
	t.Error("the products were not listed")
}

func TestEventThatTheFirstReleaseParksAfterTheUpgradeStaysParked(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		want := b.flood("a", 1, 1)
		w.exec(`INSERT INTO oncekit_queue (account, ref, event_id, reason, payload, received, due)
			SELECT account, 'c', 'e2', 'its sequence is taken', payload, received, 9223372036854775807 FROM oncekit_queue`)
		require.ErrorContains(t, b.Drain(t.Context()), "its sequence is taken")
		require.Equal(t, want, w.effectsOf("a")())
		found, err := b.Lookup(t.Context(), "a", "e2")
		require.NoError(t, err)
		require.Len(t, found, 1)
		require.Equal(t, kit.StateParked, found[0].State)
		require.Equal(t, "its sequence is taken", found[0].Reason)

		require.NoError(t, b.Retry(t.Context(), found[0].ID))
		require.NoError(t, b.Drain(t.Context()))
		require.Zero(t, w.backlog(b))
	})
}

func TestEventThatWasRetriedJustBeforeTheUpgradeApplies(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		dump, err := os.ReadFile(filepath.Join("testdata/v1", filepath.Base(t.Name())+".sql"))
		require.NoError(t, err)
		w.exec(string(dump))
		w.exec(`UPDATE oncekit_queue SET due = received, attempts = 0, waits = 0 WHERE event_id = 'e4'`) // as the first release's Retry
		b := w.bookings(doorloom.ReceiverConfig{After: func(context.Context, doorloom.Event) error { return nil }})
		require.NoError(t, b.Drain(t.Context()))
		found, err := b.Lookup(t.Context(), "a", "e4")
		require.NoError(t, err)
		require.Len(t, found, 1)
		require.Equal(t, kit.StateApplied, found[0].State)
		found, err = b.Lookup(t.Context(), "a", "e1")
		require.NoError(t, err)
		require.Len(t, found, 1)
		require.Equal(t, kit.StateFinished, found[0].State, "the first release kept no outcome")
	})
}
