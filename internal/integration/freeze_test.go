//go:build unix

package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

const peerVariable = "ONCEKIT_TEST_PEER"

// peer is a replica in a process of its own, which serves the account "a".
type peer struct {
	Source, BaseURL, APIKey string
	Options                 doorloom.ReceiverOptions
}

func init() {
	if settings := os.Getenv(peerVariable); settings != "" {
		var p peer
		must(json.Unmarshal([]byte(settings), &p))
		must(p.run(context.Background()))
	}
}

// run has slow handlers, so that a signal finds them running.
func (p peer) run(ctx context.Context) error {
	db, err := sql.Open("pgx", p.Source)
	must(err)
	r, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db, Clock: doorloomtest.NewClock(start), Options: p.Options,
		OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			defer time.Sleep(100 * time.Millisecond)
			return addEffect(ctx, tx, e.ID)
		},
	})
	must(err)
	account := doorloom.Account{Name: "a", Secrets: []string{secret}, NoCatchUp: p.BaseURL == ""}
	if !account.NoCatchUp {
		account.Client, err = doorloom.NewClient(doorloom.Config{APIKey: p.APIKey, BaseURL: p.BaseURL})
		must(err)
	}
	_, err = r.Add(ctx, account)
	must(err)
	return r.Run(ctx)
}

func (w *world) startPeer(p peer) (signal func(syscall.Signal)) {
	if testing.Short() {
		w.t.Skip("it freezes a process")
	}
	p.Source = w.d.Source
	settings, err := json.Marshal(p) //nolint:gosec // The key is a fake's.
	require.NoError(w.t, err)
	process := exec.CommandContext(w.t.Context(), os.Args[0]) //nolint:gosec // It is this test's own binary.
	process.Env = append(os.Environ(), peerVariable+"="+string(settings))
	require.NoError(w.t, process.Start())
	w.t.Cleanup(func() { _ = process.Wait() })
	return func(s syscall.Signal) { require.NoError(w.t, process.Process.Signal(s)) }
}

// awaitLocks waits until other transactions have at least so many locks on a table, or wait for them.
func (w *world) awaitLocks(table string, granted bool, least int) {
	w.t.Helper()
	query := fmt.Sprintf(`SELECT pid FROM pg_locks WHERE relation = '%s'::regclass AND mode = 'RowExclusiveLock' AND granted = %t`, table, granted)
	eventually(w.t, true, func() bool { return len(w.column(query)) >= least })
}

func TestReplicaFrozenInItsHandlersHoldsUpOnlyTheirRecords(t *testing.T) {
	t.Parallel()
	w, options := onlyPostgres(t), doorloom.ReceiverOptions{HandlerTimeout: sized(9*time.Second, 0)}
	b := w.bookings(doorloom.ReceiverConfig{})
	b.add("b")
	const events = 400
	want := b.flood("a", 1, events)
	signal := w.startPeer(peer{Options: options})
	eventually(t, true, func() bool { return len(w.effects()) >= 80 }) // By then it has learnt to run them singly.
	w.awaitLocks("effects", true, 2)
	signal(syscall.SIGSTOP)

	w.run(b)
	within(t, 5*time.Second, "another account", b.flood("b", 1, sized(100, 800)), w.effectsOf("b"))
	within(t, 5*time.Second, "the account's other records", true, func() bool { return len(w.effectsOf("a")()) >= events-8 })
	within(t, time.Minute, "the held records", want, w.effectsOf("a"))
	require.Contains(t, w.logs.String(), "events are stalled")

	signal(syscall.SIGCONT)
	want = inOrder(want, b.flood("a", events+1, events+20))
	time.Sleep(time.Second) // It wakes with claims that it has lost.
	w.awaitBacklog(b, backlog{})
	require.Equal(t, want, w.effectsOf("a")())
}

func TestReplicaFrozenAsItStoresAPageHoldsUpNobody(t *testing.T) {
	t.Parallel()
	w := onlyPostgres(t)
	h := newHotel(w, doorloomtest.Config{PageSize: 2})
	var events []doorloomtest.Event
	for night := 10; night < 16; night++ {
		date := fmt.Sprint("2026-10-", night)
		events = append(events, h.block(date, date, 1))
	}
	unlock := w.lockTable("oncekit_seen")
	signal := w.startPeer(peer{BaseURL: h.vendor.URL, APIKey: h.vendor.APIKey})
	w.awaitLocks("oncekit_seen", false, 1)
	signal(syscall.SIGSTOP)
	unlock()

	began := time.Now()
	h = h.replica()
	_, err := h.Add(t.Context(), doorloom.Account{Name: "b", Secrets: []string{secret}, NoCatchUp: true})
	require.NoError(t, err)
	h.deliver(events[0]) // It is in the page.
	require.Equal(t, http.StatusOK, w.post(h.Handler("b"), strings.Replace(booking(1, 1, 1), "booking.", "other.", 1)))
	require.Less(t, time.Since(began), sized(patience/2, 2*time.Second))
	t.Log("a new replica, and two deliveries:", time.Since(began))

	w.run(h)
	within(t, time.Minute, "the rest of the catch-up", h.truth(), w.held)
	signal(syscall.SIGCONT)
	time.Sleep(time.Second)
	w.awaitBacklog(h, backlog{})
	require.Len(t, w.effects(), len(events))
}
