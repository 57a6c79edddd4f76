package integration

import (
	"context"
	"database/sql/driver"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
)

func TestAfterFollowsTheCommitAndIsRetriedAlone(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var runs atomic.Int32
		cfg := doorloom.ReceiverConfig{Options: doorloom.ReceiverOptions{MaxAttempts: 2}, After: func(ctx context.Context, e doorloom.Event) error {
			assert.Contains(t, fmt.Sprint(doorloom.RawConn(ctx, func(driver.Conn) error { return nil })), "no transaction")
			assert.Equal(t, []string{e.Meta().ID}, w.effects())
			if runs.Add(1) < 3 {
				return errBroken
			}
			return nil
		}}
		b := w.bookings(cfg)
		b.deliver(booking(2, 1, 2), booking(1, 1, 1)) // The stale one gets no After.
		require.ErrorIs(t, w.tryDrain(b), errBroken)
		b = w.bookings(cfg)
		require.ErrorIs(t, w.tryDrain(b), errBroken)
		parked := w.parked(b)
		require.Len(t, parked, 1)
		require.True(t, parked[0].Committed)

		require.NoError(t, b.Retry(t.Context(), parked[0].ID))
		w.drain(b)
		require.EqualValues(t, 3, runs.Load())
		require.Equal(t, []string{"e2"}, w.effects())
		require.Empty(t, w.column(`SELECT id FROM oncekit_queue`), "a finished event's payload is dropped")
	})
}

func TestOutageInAfterUsesNoAttemptAndSendsEachNotificationOnce(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		vendor := doolaetest.NewServer(doolaetest.Config{})
		defer vendor.Close()
		client, err := doolae.NewClient(doolae.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL, Retry: doolae.RetryPolicy{MaxAttempts: 1}})
		require.NoError(t, err)
		b := w.bookings(doorloom.ReceiverConfig{Options: doorloom.ReceiverOptions{MaxAttempts: 1}, After: func(ctx context.Context, e doorloom.Event) error {
			_, err := client.Notifications.Create(ctx, map[string]string{"about": e.Meta().ID}, doolae.WithKey(doolae.KeyFor(e.Meta().ID)))
			return err
		}})
		vendor.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Status: http.StatusBadGateway, Times: -1})
		b.deliverRange(1, 30)
		for range 3 {
			require.ErrorIs(t, w.tryDrain(b), doolae.ErrOutcomeUnknown)
		}
		require.Empty(t, w.parked(b))
		vendor.ClearFaults()
		w.drain(b)
		require.Len(t, vendor.Records(doolaetest.Notifications), 30)
		require.Len(t, w.effects(), 30)
	})
}
