package integration

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

func TestIDIsKeptFor30DaysFromWhenItsEventFinished(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		broken := true
		s := newShop(w).replica(birp.ReceiverConfig{OnStep: func(ctx context.Context, tx *sql.Tx, e birp.Event) error {
			if broken && e.Action == "shipped" {
				return birp.Park(errBroken)
			}
			return addEffect(ctx, tx, e.Type)
		}}, nil)
		s.put("order", "o1", 1)
		require.NoError(t, s.vendor.Step("order", "o1", "confirmed"))
		require.NoError(t, s.vendor.Step("order", "o1", "shipped"))
		events := s.vendor.Take()
		s.deliver(events...)
		require.Error(t, w.tryDrain(s))
		idsAfter := func(days int) int {
			for range days {
				w.clock.Advance(day)
			}
			s.reconcile(birp.ReconcileOptions{})
			return len(w.column(`SELECT ref FROM oncekit_seen`))
		}
		require.Equal(t, 3, idsAfter(30))
		require.Equal(t, 1, idsAfter(2), "only the parked event is left")

		broken = false
		require.NoError(t, s.Retry(t.Context(), w.parked(s)[0].ID))
		w.drain(s)
		require.Equal(t, 1, idsAfter(30))
		s.deliver(events[2])
		w.drain(s)
		require.Equal(t, []string{"order.confirmed", "order.shipped"}, w.effects())
		require.Equal(t, 0, idsAfter(2))
		require.Len(t, w.column(`SELECT key FROM oncekit_marks`), 1, "marks are kept")
	})
}

func TestForgottenSequenceThatComesAgainIsParked(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		event := h.block("2026-10-01", "2026-10-31", 1)
		require.NoError(t, h.CatchUp(t.Context(), "a"))
		w.drain(h)
		for n := 0; n < 4500; n += 500 { // more than one step of the sweep
			w.exec(fmt.Sprintf(`INSERT INTO oncekit_seen WITH RECURSIVE n (i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %[1]d + 499)
				SELECT account, 'h' || i, '', at FROM n, oncekit_seen WHERE ref LIKE 's%%'`, n))
		}
		w.clock.Advance(31 * day)
		require.NoError(t, h.CatchUp(t.Context(), "a"))
		require.Empty(t, w.column(`SELECT ref FROM oncekit_seen`))

		h = h.replica()
		h.deliver(event)
		require.Contains(t, w.parked(h)[0].Reason, "older than the retention")
	})
}
