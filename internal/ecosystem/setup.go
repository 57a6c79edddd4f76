package ecosystem

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
)

const (
	patience, poll = 30 * time.Second, 10 * time.Millisecond
	secret         = "test-secret"
	createStays    = `CREATE TABLE stays (id bigint PRIMARY KEY, status text NOT NULL)`
)

var quiet = slog.New(slog.DiscardHandler)

func saveStay(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO stays VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET status = excluded.status`, e.Booking.ID, e.Booking.Status)
	return err
}

// newReceiver returns a receiver of the accounts, which have no catch-up.
func newReceiver(t testing.TB, cfg doorloom.ReceiverConfig, accounts ...string) *doorloom.Receiver {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, quiet)
	receiver, err := doorloom.NewReceiver(t.Context(), cfg)
	require.NoError(t, err)
	for _, name := range accounts {
		_, err = receiver.Add(t.Context(), doorloom.Account{Name: name, Secrets: []string{secret}, NoCatchUp: true})
		require.NoError(t, err)
	}
	return receiver
}

// newOutbox returns an outbox whose account "main" is at a new fake DOOLAE.
func newOutbox(t testing.TB, cfg doolae.OutboxConfig) (*doolae.Outbox, *doolaetest.Server) {
	t.Helper()
	vendor := doolaetest.NewServer(doolaetest.Config{})
	t.Cleanup(vendor.Close)
	client, err := doolae.NewClient(doolae.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL})
	require.NoError(t, err)
	cfg.Logger = cmp.Or(cfg.Logger, quiet)
	outbox, err := doolae.NewOutbox(t.Context(), cfg)
	require.NoError(t, err)
	require.NoError(t, outbox.Add(t.Context(), doolae.Account{Name: "main", Client: client}))
	return outbox, vendor
}

func notice(id string) doolae.Write {
	return doolae.Write{Account: "main", ID: id, Call: doolae.CreateNotification(map[string]string{"text": id})}
}

// booking is the webhook of event "evt_N", for sequence N.
func booking(sequence, id, revision int, status string) *http.Request {
	return doorloomtest.SignedWebhook(secret, time.Now(), fmt.Appendf(nil,
		`{"id": "evt_%d", "sequence": %[1]d, "type": "booking.changed", "data": {"id": %d, "revision": %d, "status": %q}}`, sequence, id, revision, status))
}

func deliver(t testing.TB, hook http.Handler, webhook *http.Request) {
	t.Helper()
	answer := httptest.NewRecorder()
	hook.ServeHTTP(answer, webhook)
	assert.Equal(t, http.StatusOK, answer.Code, answer.Body)
}

// start runs r until the test ends.
func start(t *testing.T, r kit.Runner) {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, r.Run(t.Context())) })
	t.Cleanup(running.Wait)
}

// settle waits until nothing is pending, and returns the stats of the one account.
func settle(t *testing.T, op kit.Operator) (stats kit.Stats) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		all, err := op.Stats(t.Context())
		require.NoError(c, err)
		require.Len(c, all, 1)
		stats = all[0]
		causes, _ := op.Causes(t.Context(), kit.Filter{State: kit.StateFailing})
		require.Zero(c, stats.Pending, causes)
	}, patience, poll)
	return stats
}

func execute(t testing.TB, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

// column returns the rows of a query of one column.
func column(t testing.TB, db *sql.DB, query string) (values []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err)
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var value string
		require.NoError(t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(t, rows.Err())
	return values
}

func stays(t testing.TB, db *sql.DB) []string {
	t.Helper()
	return column(t, db, `SELECT id || ' ' || status FROM stays ORDER BY id`)
}

// stateOf returns what became of an event or a write.
func stateOf(t testing.TB, op kit.Operator, id string) kit.State {
	t.Helper()
	items, err := op.Lookup(t.Context(), "", id)
	require.NoError(t, err)
	require.Len(t, items, 1, id)
	return items[0].State
}
