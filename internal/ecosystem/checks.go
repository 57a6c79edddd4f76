package ecosystem

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/inbox/store/storetest"
	"github.com/oncekit/oncekit/internal/outboxtest"
	"github.com/oncekit/oncekit/kit"
)

// Check runs the checks that every way to reach a database must pass. The flag -short
// leaves out the conformance suites, which take most of the time.
func Check(t *testing.T, s Stack) {
	s.Create(t) // It skips them all at once if something is missing.
	if !testing.Short() {
		t.Run("Conformance", func(t *testing.T) { conformance(t, s) })
	}
	t.Run("TwoReplicasApplyEachEventOnce", func(t *testing.T) { twoReplicasApplyEachEventOnce(t, s) })
	t.Run("FailedEventSpoilsNoNeighbourAndCanBeOperated", func(t *testing.T) { failedEventSpoilsNoNeighbourAndCanBeOperated(t, s) })
	t.Run("HandlerThatCommitsAppliesNothingTwice", func(t *testing.T) { handlerThatCommitsAppliesNothingTwice(t, s) })
	t.Run("ReconcileLeavesWhatBIRPHolds", func(t *testing.T) { reconcileLeavesWhatBIRPHolds(t, s) })
	t.Run("OutboxSendsOnceWhatWasCommitted", func(t *testing.T) { outboxSendsOnceWhatWasCommitted(t, s) })
}

func conformance(t *testing.T, s Stack) {
	t.Run("inbox", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) *sql.DB { return s.open(t, s.Create(t)) })
	})
	t.Run("outbox", func(t *testing.T) {
		outboxtest.Run(t, func(t *testing.T) outboxtest.Database {
			source := s.Create(t)
			return outboxtest.Database{Postgres: strings.HasPrefix(source, "postgres"), Open: func(t testing.TB) *sql.DB { return s.open(t, source) }}
		})
	})
}

// awkward is text that a driver's quoting of strings or arrays could spoil.
const awkward = `it's "ชา", {NULL} \ $1 ?`

func twoReplicasApplyEachEventOnce(t *testing.T, s Stack) {
	const events = 100
	source := s.Create(t)
	db := s.open(t, source)
	execute(t, db, `CREATE TABLE applied (id bigint)`)
	var afters atomic.Int64
	var replicas []*doorloom.Receiver
	for range 2 {
		replicas = append(replicas, newReceiver(t, doorloom.ReceiverConfig{
			DB: s.open(t, source),
			OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
				_, err := tx.ExecContext(ctx, `INSERT INTO applied VALUES ($1)`, e.Booking.ID)
				return err
			},
			After: func(context.Context, doorloom.Event) error { afters.Add(1); return nil },
		}, awkward))
	}

	var senders sync.WaitGroup
	for _, r := range replicas {
		start(t, r)
		for first := 1; first <= 4; first++ {
			senders.Go(func() {
				for n := first; n <= events; n += 4 {
					deliver(t, r.Handler(awkward), booking(n, n, 1, "confirmed"))
				}
			})
		}
	}
	senders.Wait()

	stats := settle(t, replicas[0])
	assert.Zero(t, stats.Parked)
	assert.Equal(t, []string{"100 100"}, column(t, db, `SELECT count(*) || ' ' || count(DISTINCT id) FROM applied`))
	assert.GreaterOrEqual(t, afters.Load(), int64(events))
}

func failedEventSpoilsNoNeighbourAndCanBeOperated(t *testing.T, s Stack) {
	ctx, db := t.Context(), s.open(t, s.Create(t))
	execute(t, db, `CREATE TABLE stays (id bigint PRIMARY KEY, status text NOT NULL CHECK (status <> 'bad'))`)
	r := newReceiver(t, doorloom.ReceiverConfig{DB: db, OnBooking: saveStay, Options: kit.ReceiverOptions{MaxAttempts: 1}}, awkward)
	for i, status := range []string{"confirmed", "bad", "confirmed", "bad"} {
		deliver(t, r.Handler(awkward), booking(i+1, i+1, 2, status))
	}
	require.Error(t, r.Drain(ctx))
	if strings.HasPrefix(s.Name, "pgdriver") {
		// It closes a connection whose transaction has failed, which is at first taken for an outage.
		for range 3 {
			require.Error(t, r.Drain(ctx))
		}
	}
	deliver(t, r.Handler(awkward), booking(5, 1, 1, "older"))
	require.NoError(t, r.Drain(ctx))
	require.Equal(t, []string{"1 confirmed", "3 confirmed"}, stays(t, db))

	causes, err := r.Causes(ctx, kit.Filter{})
	require.NoError(t, err)
	require.Len(t, causes, 1)
	both := kit.Filter{Account: awkward, Type: "booking.changed", Reason: "constraint", Cause: causes[0].Text, Until: time.Now().Add(time.Hour)}
	parked, err := r.List(ctx, both, 0, 10)
	require.NoError(t, err)
	require.Len(t, parked, 2)
	whole, err := r.List(ctx, kit.Filter{ID: parked[0].ID}, 0, 1)
	require.NoError(t, err)
	require.Contains(t, string(whole[0].Body), `"status": "bad"`)

	execute(t, db, `DROP TABLE stays`)
	execute(t, db, createStays)
	require.NoError(t, r.Discard(ctx, parked[0].ID))
	retried, err := r.RetryAll(ctx, both)
	require.NoError(t, err)
	require.EqualValues(t, 1, retried)
	require.NoError(t, r.Drain(ctx))
	require.Equal(t, []string{"4 bad"}, stays(t, db))
	for id, want := range map[string]kit.State{"evt_2": kit.StateDiscarded, "evt_4": kit.StateApplied, "evt_5": kit.StateStale} {
		assert.Equal(t, want, stateOf(t, r, id), id)
	}

	require.NoError(t, r.Erase(ctx, awkward))
	require.Empty(t, column(t, db, `SELECT 1 FROM oncekit_seen`))
}

func handlerThatCommitsAppliesNothingTwice(t *testing.T, s Stack) {
	db := s.open(t, s.Create(t))
	execute(t, db, `CREATE TABLE applied (id bigint)`)
	var mended atomic.Bool
	r := newReceiver(t, doorloom.ReceiverConfig{DB: db, OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO applied VALUES ($1)`, e.Booking.ID)
		if err == nil && e.Booking.ID == 2 && !mended.Load() {
			return tx.Commit()
		}
		return err
	}}, "main")
	for n := 1; n <= 3; n++ {
		deliver(t, r.Handler("main"), booking(n, n, 1, "confirmed"))
	}
	_ = r.Drain(t.Context()) // Whether the commit is refused or only noticed depends on the database.
	mended.Store(true)
	_, err := r.RetryAll(t.Context(), kit.Filter{})
	require.NoError(t, errors.Join(err, r.Drain(t.Context())))
	require.Equal(t, []string{"1", "2", "3"}, column(t, db, `SELECT id FROM applied ORDER BY id`))
}

func reconcileLeavesWhatBIRPHolds(t *testing.T, s Stack) {
	ctx, db := t.Context(), s.open(t, s.Create(t))
	execute(t, db, `CREATE TABLE products (id text PRIMARY KEY)`)
	vendor := birptest.NewServer(birptest.Config{})
	defer vendor.Close()
	client, err := birp.NewClient(birp.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL})
	require.NoError(t, err)
	r, err := birp.NewReceiver(ctx, birp.ReceiverConfig{DB: db, Logger: quiet, Records: map[birp.Resource]birp.RecordHandlers{
		birp.Product: birp.HandleRecords(func(ctx context.Context, tx *sql.Tx, r birp.Record[struct{}]) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO products VALUES ($1) ON CONFLICT DO NOTHING`, r.ID)
			return err
		}, func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
			_, err := tx.ExecContext(ctx, `DELETE FROM products WHERE id = $1`, d.ID)
			return err
		}),
	}})
	require.NoError(t, err)
	hook, err := r.Add(ctx, birp.Account{Name: "main", Client: client, Secrets: []string{vendor.Secret}})
	require.NoError(t, err)

	require.NoError(t, errors.Join(vendor.Put("product", awkward, nil), vendor.Put("product", "deleted", nil)))
	for _, event := range vendor.Take() {
		deliver(t, hook, vendor.Webhook(event))
	}
	require.NoError(t, r.Drain(ctx))
	require.NoError(t, errors.Join(vendor.Delete("product", "deleted"), vendor.Put("product", "missed", nil)))
	require.NoError(t, errors.Join(r.Reconcile(ctx, "main", birp.ReconcileOptions{Full: true}), r.Drain(ctx)))
	require.ElementsMatch(t, []string{awkward, "missed"}, column(t, db, `SELECT id FROM products`))
}

func outboxSendsOnceWhatWasCommitted(t *testing.T, s Stack) {
	ctx, db := t.Context(), s.open(t, s.Create(t))
	execute(t, db, `CREATE TABLE results (id text)`)
	outbox, vendor := newOutbox(t, doolae.OutboxConfig{DB: db, OnResult: func(ctx context.Context, tx *sql.Tx, r doolae.Result) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO results VALUES ($1)`, r.ID)
		return errors.Join(err, r.Err)
	}})
	vendor.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit})
	start(t, outbox)
	queue := func(id string, outcome error) error {
		return outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
			write := notice(id)
			write.Lane = awkward
			return errors.Join(outbox.Queue(ctx, tx, write), outbox.Queue(ctx, tx, write), outcome)
		})
	}

	var want []string
	for n := range 10 {
		want = append(want, fmt.Sprint(awkward, n))
		require.NoError(t, queue(want[n], nil))
	}
	require.ErrorIs(t, queue("rolled back", assert.AnError), assert.AnError)

	assert.Zero(t, settle(t, outbox).Parked)
	assert.Equal(t, want, column(t, db, `SELECT id FROM results ORDER BY id`))
	assert.Equal(t, want, notified(t, vendor))
	assert.Equal(t, kit.StateSent, stateOf(t, outbox, want[0]))
}

// notified returns the text of each notification that the vendor has, in order.
func notified(t testing.TB, vendor *doolaetest.Server) (texts []string) {
	for _, record := range vendor.Records(doolaetest.Notifications) {
		var n struct{ Text string }
		require.NoError(t, json.Unmarshal(record.JSON, &n))
		texts = append(texts, n.Text)
	}
	return texts
}
