package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
)

func serializable(t *testing.T) *world {
	t.Helper()
	w := onlyPostgres(t)
	w.d.Source += "&default_transaction_isolation=serializable"
	return w
}

func TestHandlerKeepsTheDefaultIsolation(t *testing.T) {
	w, level := serializable(t), ""
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		return tx.QueryRowContext(ctx, `SHOW transaction_isolation`).Scan(&level)
	}})
	b.deliver(booking(1, 1, 1))
	w.drain(b)
	require.Equal(t, "serializable", level)
}

func TestHandlerThatOutlastsARenewalCommitsUnderSerializable(t *testing.T) {
	w := serializable(t)
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		_, err := tx.ExecContext(ctx, `SELECT pg_sleep(2.2)`) // Claims are renewed in real time.
		return err
	}})
	b.deliver(booking(1, 1, 1))
	w.drain(b)
	require.Equal(t, []string{"e1"}, w.effects())
}

func TestReplicasThatRaceUnderSerializableAreNotRefused(t *testing.T) {
	const replicas, rounds = 4, 40
	w := serializable(t)
	var racers sync.WaitGroup
	all := make([]*bookings, replicas)
	for i := range all {
		all[i] = w.bookings(doorloom.ReceiverConfig{})
	}
	for n := 1; n <= rounds; n++ {
		for _, b := range all {
			racers.Go(func() {
				assert.Equal(t, http.StatusOK, w.post(b.hook, booking(n, n, 1)))
				_, err := b.Add(t.Context(), doorloom.Account{Name: fmt.Sprint("b", n), Secrets: []string{secret}, NoCatchUp: true})
				assert.NoError(t, err)
			})
		}
		racers.Wait()
	}
	require.EqualValues(t, rounds, w.stats(all[0]).Pending)
}
