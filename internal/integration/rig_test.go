package integration

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

const (
	secret   = "webhook-secret-4f9a"
	patience = 60 * time.Second
	day      = 24 * time.Hour
)

var start = time.Date(2026, 10, 1, 9, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		runChild()
	}
	goleak.VerifyTestMain(m)
}

// world is a database with the application's table, a clock and a log.
type world struct {
	t     *testing.T
	d     testdb.Database
	db    *sql.DB
	clock *doorloomtest.Clock
	logs  *logs
}

func eachWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Helper()
	testdb.Each(t, func(t *testing.T, d testdb.Database) { test(t, newWorld(t, d)) })
}

func newWorld(t *testing.T, d testdb.Database) *world {
	t.Helper()
	w := &world{t, d, nil, doorloomtest.NewClock(start), &logs{}}
	// The test's own statements wait for SQLite's lock. The receivers' pools are plain.
	if !d.IsPostgres() {
		d.Source += "?_pragma=busy_timeout(60000)"
	}
	w.db = d.Open(t)
	w.exec(`CREATE TABLE effects (what text NOT NULL)`)
	w.exec(`CREATE TABLE held (name text PRIMARY KEY, value text NOT NULL)`)
	return w
}

// pool returns a replica's pool, which must have no connection out when the test ends.
func (w *world) pool() *sql.DB {
	db := w.d.Open(w.t)
	w.t.Cleanup(func() { assert.Zero(w.t, db.Stats().InUse, "connections leaked") })
	return db
}

func (w *world) exec(query string) {
	w.t.Helper()
	_, err := w.db.Exec(query)
	require.NoError(w.t, err)
}

// endLeases stands in for the passing of time on the database's clock. It passes over rows that are locked.
func (w *world) endLeases() {
	unlocked := ""
	if w.d.IsPostgres() {
		unlocked = " FOR UPDATE SKIP LOCKED"
	}
	w.exec(`UPDATE oncekit_queue SET due = 0 WHERE id IN (SELECT id FROM oncekit_queue WHERE state = 2` + unlocked + `)`)
}

func (w *world) column(query string) []string {
	w.t.Helper()
	rows, err := w.db.Query(query)
	require.NoError(w.t, err)
	defer func() { require.NoError(w.t, rows.Close()) }()
	values := []string{}
	for rows.Next() {
		var value string
		require.NoError(w.t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(w.t, rows.Err())
	return values
}

// effects has no unique key, so that a double shows.
func (w *world) effects() []string { return w.column(`SELECT what FROM effects ORDER BY what`) }

func (w *world) held() map[string]string {
	held := map[string]string{}
	for _, pair := range w.column(`SELECT name || '=' || value FROM held`) {
		name, value, _ := bytes.Cut([]byte(pair), []byte("="))
		held[string(name)] = string(value)
	}
	return held
}

func addEffect(ctx context.Context, tx *sql.Tx, what string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1)`, what)
	return err
}

func hold(ctx context.Context, tx *sql.Tx, name, value string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO held VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
	return err
}

func (w *world) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(w.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// receiver is what both vendors' receivers have.
type receiver interface {
	Run(context.Context) error
	Drain(context.Context) error
	Stats(context.Context) ([]doorloom.Stats, error)
	Parked(context.Context) iter.Seq2[doorloom.ParkedEvent, error]
}

// run returns the function that stops r and waits for it.
func (w *world) run(r receiver) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(w.t, <-done)
	})
	w.t.Cleanup(stop)
	return stop
}

func (w *world) tryDrain(r receiver) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	return r.Drain(ctx)
}

func (w *world) drain(r receiver) {
	w.t.Helper()
	require.NoError(w.t, w.tryDrain(r))
}

func (w *world) stats(r receiver) doorloom.Stats {
	w.t.Helper()
	stats, err := r.Stats(w.t.Context())
	require.NoError(w.t, err)
	return stats[0]
}

func (w *world) parked(r receiver) (parked []doorloom.ParkedEvent) {
	w.t.Helper()
	for event, err := range r.Parked(w.t.Context()) {
		require.NoError(w.t, err)
		parked = append(parked, event)
	}
	return parked
}

// eventually waits for got to return want.
func eventually[T any](t *testing.T, want T, got func() T) {
	t.Helper()
	for deadline := time.Now().Add(patience); !assert.ObjectsAreEqual(want, got()) && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	require.Equal(t, want, got())
}

func serve(hook http.Handler, req *http.Request) int {
	reply := httptest.NewRecorder()
	hook.ServeHTTP(reply, req)
	return reply.Code
}

// bookings is a Doorloom receiver whose handler notes each event's id and holds
// each booking's revision. The inbox's own behaviour is tested through it.
type bookings struct {
	*doorloom.Receiver
	w    *world
	hook http.Handler
}

type bookingHandler = func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error

// bookings runs cfg's OnBooking, if it has one, after the handler's writes.
func (w *world) bookings(cfg doorloom.ReceiverConfig) *bookings {
	w.t.Helper()
	then := cfg.OnBooking
	cfg.OnBooking = func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		err := addEffect(ctx, tx, e.ID)
		if err == nil {
			err = hold(ctx, tx, fmt.Sprint(e.Account, "/", e.Booking.ID), fmt.Sprint(e.Booking.Revision))
		}
		if err == nil && then != nil {
			err = then(ctx, tx, e)
		}
		return err
	}
	b := &bookings{Receiver: w.doorloom(cfg), w: w}
	b.hook = b.add("a")
	return b
}

func (w *world) doorloom(cfg doorloom.ReceiverConfig) *doorloom.Receiver {
	w.t.Helper()
	if cfg.DB == nil {
		cfg.DB = w.pool()
	}
	cfg.Clock, cfg.Logger = w.clock, w.logger()
	r, err := doorloom.NewReceiver(w.t.Context(), cfg)
	require.NoError(w.t, err)
	return r
}

func (b *bookings) add(name string) http.Handler {
	b.w.t.Helper()
	hook, err := b.Add(b.w.t.Context(), doorloom.Account{Name: name, Secrets: []string{secret}, NoCatchUp: true})
	require.NoError(b.w.t, err)
	return hook
}

// booking returns the event with this sequence, whose id is "e" and the sequence.
func booking(sequence, id, revision int) string {
	return fmt.Sprintf(`{"id":"e%d","sequence":%[1]d,"type":"booking.changed","window":null,"data":{"id":%d,"revision":%d}}`, sequence, id, revision)
}

func (w *world) post(hook http.Handler, body string) int {
	return serve(hook, doorloomtest.SignedWebhook(secret, w.clock.Now(), []byte(body)))
}

func (b *bookings) deliver(bodies ...string) {
	b.w.t.Helper()
	for _, body := range bodies {
		require.Equal(b.w.t, http.StatusOK, b.w.post(b.hook, body))
	}
}

// deliverRange delivers one event for each booking from first to last.
func (b *bookings) deliverRange(first, last int) (ids []string) {
	b.w.t.Helper()
	for n := first; n <= last; n++ {
		b.deliver(booking(n, n, 1))
		ids = append(ids, fmt.Sprint("e", n))
	}
	return ids
}

// on runs handle for the event with this id only.
func on(id string, handle bookingHandler) bookingHandler {
	return func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		if e.ID != id {
			return nil
		}
		return handle(ctx, tx, e)
	}
}

func onlyPostgres(t *testing.T) *world {
	t.Helper()
	return newWorld(t, testdb.Postgres(t))
}
