package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
)

// tenants is the application's own table of accounts: held, with each one's secret as its value.
type tenants struct {
	w       *world
	queries atomic.Int32
	broken  atomic.Bool
}

func (s *tenants) list(context.Context) (accounts []doorloom.Account, _ error) {
	s.queries.Add(1)
	if s.broken.Load() {
		return nil, errBroken
	}
	for name, secret := range s.w.held() {
		accounts = append(accounts, doorloom.Account{Name: name, Secrets: []string{secret}, NoCatchUp: true})
	}
	return accounts, nil
}

func (s *tenants) replica() *doorloom.Receiver {
	return s.w.doorloom(doorloom.ReceiverConfig{Accounts: s.list, OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		return addEffect(ctx, tx, e.ID)
	}})
}

func (s *tenants) post(r *doorloom.Receiver, account string) int {
	return s.w.post(r.Handler(account), bookingOf(account, 1))
}

func TestTenantThatIsAddedRotatedOrDroppedInTheUsersTableIsFollowed(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		table := &tenants{w: w}
		w.exec(`INSERT INTO held VALUES ('rotated', 'old'), ('dropped', '` + secret + `'), ('unusable', '')`)
		taker := table.replica()
		require.Equal(t, http.StatusOK, table.post(taker, "dropped"))
		w.exec(`UPDATE held SET value = '` + secret + `' WHERE name = 'rotated'; UPDATE held SET name = 'added' WHERE name = 'dropped'`)
		require.Equal(t, http.StatusOK, table.post(taker, "rotated"))
		require.Equal(t, http.StatusOK, table.post(taker, "added"))

		w.run(table.replica())
		eventually(t, []string{"added-1", "rotated-1"}, w.effects)
		stats, err := taker.Stats(t.Context())
		require.NoError(t, err)
		require.Len(t, stats, 2, "the dropped one is no longer served")
		w.awaitLog("unusable")
	})
}

func TestUnknownNamesShareQueriesAndAListThatFailsRemovesNobody(t *testing.T) {
	t.Parallel()
	w := onlySQLite(t)
	table := &tenants{w: w}
	w.exec(`INSERT INTO held VALUES ('known', '` + secret + `')`)
	r, began := table.replica(), time.Now()
	strangers := func(status int) {
		var senders sync.WaitGroup
		for n := range 200 {
			senders.Go(func() { assert.Equal(t, status, table.post(r, fmt.Sprint("stranger", n))) })
		}
		senders.Wait()
	}
	strangers(http.StatusNotFound)
	table.broken.Store(true)
	strangers(http.StatusServiceUnavailable)
	require.LessOrEqual(t, float64(table.queries.Load()), 1+time.Since(began).Seconds())

	require.Equal(t, http.StatusOK, table.post(r, "known"))
	require.ErrorIs(t, r.RunOnce(t.Context()), errBroken)
	require.Equal(t, []string{"known-1"}, w.effects())
}

func TestNewTenantsEventWaitsForTheReplicaThatHandlesItButHasNotListedItYet(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		table := &tenants{w: w}
		newer := table.replica()
		w.drain(newer)
		older := w.doorloom(doorloom.ReceiverConfig{Accounts: table.list, OnRates: noting[doorloom.RatesChanged]("older")})
		w.exec(`INSERT INTO held VALUES ('late', '` + secret + `')`)
		require.Equal(t, http.StatusOK, table.post(older, "late"))
		w.drain(older)
		w.run(newer)
		require.Equal(t, http.StatusOK, table.post(newer, "late")) // A repeat, which makes it list.
		eventually(t, 1, func() int { return len(w.effects()) })
	})
}
