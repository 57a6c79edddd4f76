// Package inboxtest gives the inbox's parts a vendor that a test scripts. On SQLite it works
// under testing/synctest, where one clock drives every timer, lease and stored time.
package inboxtest

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

// Replica is a set of accounts on a pool of its own.
type Replica struct {
	*account.Set
	Pool *sql.DB
	t    *testing.T

	mu   sync.Mutex
	logs bytes.Buffer
}

// NewReplica returns one with the default options, and the handlers Apply and After.
func NewReplica(t *testing.T, database testdb.Database) *Replica {
	t.Helper()
	r := &Replica{Pool: database.Open(t), t: t}
	d, dialect, err := known.Open(t.Context(), r.Pool, true)
	require.NoError(t, err)
	r.Set = account.NewSet(&account.Settings{
		ReceiverOptions: kit.ReceiverOptions{
			HandlerTimeout: 30 * time.Second, MinWait: time.Second, MaxWait: 10 * time.Minute,
			Retention: 30 * 24 * time.Hour, PollInterval: 500 * time.Millisecond, MaxInFlight: 2048,
		},
		Vendor: "vendor", Handlers: []string{"Apply", "After"}, CatchUpInterval: time.Minute,
		Store: store.New(d, dialect.Inbox()), Clock: timing.System{},
	}, slog.New(slog.NewTextHandler(r, nil)))
	return r
}

// Write collects the log.
func (r *Replica) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.Write(p)
}

// Logs returns all that was logged.
func (r *Replica) Logs() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.String()
}

// Serve adds an account.
func (r *Replica) Serve(name string, source account.Source) *account.Account {
	r.t.Helper()
	require.NoError(r.t, r.Add(r.t.Context(), name, func(*account.Account) account.Source { return source }))
	return r.Named(name)
}

// Queue stores events whose ids are their bodies.
func (r *Replica) Queue(a *account.Account, ids ...string) {
	r.t.Helper()
	entries := make([]store.Entry, len(ids))
	for i, id := range ids {
		entries[i] = a.Entry(account.Identity{ID: id}, []byte(id))
	}
	_, err := r.Store.Accept(entries, r.Now())
	require.NoError(r.t, err)
	r.Announce(a.ID, 0)
}

// Count returns the number of an account's rows in a state.
func (r *Replica) Count(a *account.Account, state kit.State) int {
	r.t.Helper()
	n, err := r.Store.Count(r.t.Context(), store.Filter{Accounts: []int64{a.ID}, Filter: kit.Filter{State: state}})
	require.NoError(r.t, err)
	return int(n)
}

// Start runs fn until the test ends.
func (r *Replica) Start(fn func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { fn(r.t.Context()) })
	r.t.Cleanup(running.Wait)
}

// Numbered returns prefix1, prefix2 and so on.
func Numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = prefix + strconv.Itoa(i+1)
	}
	return ids
}

// Source is a vendor whose events are their own ids. One that is a number has that sequence.
// What precedes an @ names the event's record, and otherwise it has its own.
type Source struct {
	// Decide defaults to an event that is applied with no handler.
	Decide func(id string, hasRead bool) account.Decision
	Read   func(ctx context.Context, id string) error
	After  func(ctx context.Context, id string) error
	Rank   func(id string) int
}

// Verify refuses the body "forged".
func (Source) Verify(_ http.Header, body []byte) error {
	if string(body) == "forged" {
		return errors.New("forged")
	}
	return nil
}

// Identify implements [account.Source].
func (Source) Identify(_ http.Header, body []byte) (account.Identity, error) {
	sequence, _ := strconv.ParseInt(string(body), 10, 64)
	return account.Identity{ID: string(body), Sequence: sequence}, nil
}

// Decode implements [account.Source].
func (s Source) Decode(payload []byte, _ bool) (account.Task, error) {
	return &task{source: s, id: string(payload)}, nil
}

type task struct {
	source  Source
	id      string
	hasRead bool
}

func (t *task) Keys() []string {
	record, _, _ := strings.Cut(t.id, "@")
	return []string{record}
}

func (t *task) Decide(account.Txn) (d account.Decision, _ error) {
	if t.source.Decide != nil {
		d = t.source.Decide(t.id, t.hasRead)
	}
	if !d.Read && d.LeaveTo == "" {
		d.Outcome = cmp.Or(d.Outcome, kit.StateApplied)
	}
	return d, nil
}

func (t *task) After(ctx context.Context, _ []byte) error { return t.source.After(ctx, t.id) }

func (t *task) Read(ctx context.Context, _ []byte, waiting []account.Task) error {
	err := t.source.Read(ctx, t.id)
	for _, w := range waiting {
		w.(*task).hasRead = err == nil
	}
	return err
}

func (t *task) Rank() int {
	if t.source.Rank == nil {
		return 0
	}
	return t.source.Rank(t.id)
}

// Tally counts things by name. It is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
	order  []string
}

// Add counts one.
func (c *Tally) Add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[name]++
	c.order = append(c.order, name)
}

// Of returns one name's count.
func (c *Tally) Of(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[name]
}

// All returns each that was counted, in order.
func (c *Tally) All() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]string{}, c.order...)
}
