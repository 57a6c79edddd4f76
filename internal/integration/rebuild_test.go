package integration

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// holdNights fails the test if a night ever gets an older event than it has had.
func holdNights(t *testing.T, suffix string) func(context.Context, *sql.Tx, doorloom.AvailabilityChanged) error {
	return func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
		for _, night := range e.Dates {
			var newest int64
			err := tx.QueryRowContext(ctx, `SELECT coalesce(max(sequence), 0) FROM shown WHERE night = $1`, night.Date.String()).Scan(&newest)
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO shown VALUES ($1, $2)`, night.Date.String(), e.Sequence)
			}
			if err == nil {
				err = hold(ctx, tx, night.Date.String(), night.AvailableUnits.String()+suffix)
			}
			if err != nil {
				return err
			}
			assert.GreaterOrEqual(t, e.Sequence, newest, "%v went back", night.Date)
		}
		return nil
	}
}

func TestDoorloomRebuildMendsTheTableBesideLiveEvents(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.exec(`CREATE TABLE shown (night text, sequence bigint)`)
		afters := &journal{}
		base := newHotel(w, doorloomtest.Config{PageSize: 3, Superseded: doorloomtest.ListWhole})
		buggy := base.with(doorloom.ReceiverConfig{OnAvailability: holdNights(t, " wrong"), After: afters.windows}, 0)
		block := func(n int) doorloomtest.Event {
			return base.block(fmt.Sprintf("2026-10-%02d", 1+n*7%25), fmt.Sprintf("2026-10-%02d", 2+n*7%25+n%4), 1+n%8)
		}
		for n := range 20 {
			buggy.deliver(block(n))
		}
		w.drain(buggy)

		h := base.with(doorloom.ReceiverConfig{OnAvailability: holdNights(t, ""), After: afters.windows}, 0)
		h.deliver(base.block("2026-11-01", "2026-11-02", 1)) // pending
		base.block("2026-11-03", "2026-11-04", 1)            // lost
		result, err := h.Rebuild(t.Context(), "a", doorloom.RebuildOptions{})
		require.NoError(t, err)
		require.Zero(t, result.Unlisted)
		require.Less(t, result.Queued, 20, "what is wholly replaced is not queued")
		stop := w.run(h)
		for n := 20; n < 23; n++ {
			h.deliver(block(n))
		}
		stop()
		w.drain(h)
		require.Equal(t, h.truth(), w.held())
		require.Len(t, afters.inOrder(), 25, "After runs for each live event, and for nothing else")
	})
}

func TestDoorloomRebuildSaysWhatIsNoLongerListed(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		h.deliver(h.block("2026-10-01", "2026-10-05", 1), h.block("2026-10-03", "2026-10-03", 2))
		w.drain(h)
		h.vendor.Expire(1)
		w.exec(`DELETE FROM held`)
		var unlisted journal
		result, err := h.Rebuild(t.Context(), "a", doorloom.RebuildOptions{OnUnlisted: func(u doorloom.Unlisted) {
			unlisted.add(u.Type, u.PropertyID == h.property, u.Window, u.Sequence)
		}})
		require.NoError(t, err)
		w.drain(h)
		require.Equal(t, doorloom.RebuildResult{Queued: 1, Unlisted: 2}, result)
		require.Equal(t, []string{"availability.changed true {2026-10-01 2026-10-02} 1", "availability.changed true {2026-10-04 2026-10-05} 1"}, unlisted.inOrder())
		require.Equal(t, map[string]string{"2026-10-03": h.truth()["2026-10-03"]}, w.held())

		_, err = h.Rebuild(t.Context(), "a", doorloom.RebuildOptions{Types: []string{"rates"}})
		require.ErrorContains(t, err, `"rates"`)
	})
}

func TestDoorloomRebuildFeedsANewHandlerAndUndoesNoWriteOfYourOwn(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		var ids []int64
		for range 2 {
			made, err := h.vendor.Book(h.property, "2026-10-01", "2026-10-02")
			require.NoError(t, err)
			ids = append(ids, made.ID)
		}
		h.deliver(h.vendor.Take()...)
		w.drain(h) // It has no handler for bookings.

		h = h.with(doorloom.ReceiverConfig{OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			return addEffect(ctx, tx, strconv.FormatInt(e.Booking.ID, 10))
		}}, 0)
		require.NoError(t, h.Tx(t.Context(), func(ctx context.Context, tx *sql.Tx) error {
			_, err := h.RecordRevision(ctx, tx, "a", doorloom.Booking{ID: ids[1], Revision: 2})
			return err
		}))
		w.exec(`DELETE FROM effects`)
		for range 2 {
			_, err := h.Rebuild(t.Context(), "a", doorloom.RebuildOptions{Types: []string{"booking.changed"}})
			require.NoError(t, err)
			w.drain(h)
		}
		require.Equal(t, []string{fmt.Sprint(ids[0]), fmt.Sprint(ids[0])}, w.effects())
	})
}

func TestBIRPRebuildRefillsATableAndRunsNoStepOrAfter(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		afters := &journal{}
		s := newShop(w).replica(birp.ReceiverConfig{OnStep: noteStep, After: afters.events}, nil)
		s.stocked()
		s.apply(s.put("order", "o1", 1))
		w.exec(`DELETE FROM held WHERE name <> 'product/p5'`)
		s.remove("product", "p5")

		require.NoError(t, s.Rebuild(t.Context(), "a", birp.Order))
		w.drain(s)
		require.Equal(t, map[string]string{"order/o1": "1", "product/p5": "5"}, w.held())
		require.NoError(t, s.Rebuild(t.Context(), "a"))
		w.drain(s)
		require.Equal(t, s.truth(), w.held())
		require.Len(t, afters.inOrder(), 1)
		require.Empty(t, w.effects())
		require.ErrorContains(t, s.Rebuild(t.Context(), "a", birp.Category), "Records")
	})
}

func TestBIRPRebuildNeverShowsARowThatAnEventHasOvertaken(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.stocked()
		w.exec(`DELETE FROM held`)
		var overtaken bool
		s = s.replica(birp.ReceiverConfig{}, func(a *birp.Account) { a.TrustAPI = true }) // The listing is then the first request.
		s.onReply.Store(new(func() {
			s.apply(s.put("product", "p1", 9), s.remove("product", "p2"))
			overtaken = true
		}))
		require.NoError(t, s.Rebuild(t.Context(), "a"))
		w.drain(s)
		require.True(t, overtaken)
		require.Equal(t, s.truth(), w.held())
	})
}
