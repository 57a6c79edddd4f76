package operations

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
)

// tick is the time between two looks of whatever polls here.
const tick = 50 * time.Millisecond

// world is one history as it is played. Its durations count from its start, and leave out jumps of the clocks.
type world struct {
	t      *testing.T
	ctx    context.Context
	plan   plan
	seen   *tally
	db     *database
	vendor vendor
	log    *slog.Logger

	start  time.Time
	jumped atomic.Int64
	// hanging counts the handlers that hang.
	hanging atomic.Int32
	// acting has the faults and deliveries that are under way, and running the replicas.
	acting, running sync.WaitGroup
	deploying       []chan struct{}

	mu      sync.Mutex
	journal strings.Builder
	// replicas has all that were ever started, and hosts the current ones.
	replicas, hosts []*replica
	// upgraded is set once the first host has every handler.
	upgraded bool
	faults   map[accountFault]int
	saved    savedState
	observations
}

type accountFault struct {
	account int
	kind    kind
}

// savedState is a backup, which was taken at some moment between began and ended.
type savedState struct {
	backup
	began, ended time.Duration
	// upgraded is set if it has every handler on record.
	upgraded bool
}

// play plays a plan, and fails the test if the oracle objects.
func play(t *testing.T, empty testdb.Database, p plan, seen *tally) {
	ctx, stop := context.WithCancel(t.Context())
	w := &world{
		t: t, ctx: ctx, plan: p, seen: seen, db: newDatabase(t, empty), start: time.Now(),
		hosts: make([]*replica, len(p.hosts)), faults: map[accountFault]int{}, observations: newObservations(),
	}
	w.log = slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: brief}))
	defer func() {
		stop()
		w.acting.Wait()
		w.running.Wait()
		if t.Failed() {
			t.Logf("the plan: %v\nthe journal:\n%s", p, w.journal.String())
		}
	}()
	w.setUp()
	began := w.elapsed()
	for _, a := range p.acts {
		sleep(ctx, began+a.at-w.elapsed())
		w.perform(a)
	}
	w.settle()
	w.judge()
}

func (w *world) setUp() {
	var err error
	if w.plan.vendor == "birp" {
		w.vendor, err = newBIRPVendor(w.now)
	} else {
		w.vendor, err = newDoorloomVendor()
	}
	require.NoError(w.t, err)
	// The first backup has the tables, and no account.
	migrator := w.newReplica(0, release{})
	_, _, err = w.vendor.newReceiver(w.ctx, migrator)
	require.NoError(w.t, migrator.pool.Close())
	require.NoError(w.t, err)
	w.backUp()
	for host, h := range w.plan.hosts {
		w.deploying = append(w.deploying, make(chan struct{}, 1))
		w.deploy(host, h.release, false)
	}
	if !w.plan.mayForgetAt(w.plan.length) {
		w.backUp()
	}
	w.prompts = nil // These starts competed with other histories' migrations.
	w.running.Go(w.watch)
}

func (w *world) perform(a act) {
	if a.kind != traffic {
		w.log.Info(a.String())
	}
	defer w.jumped.Add(int64(a.jump))
	switch {
	case a.kind == traffic:
		for _, c := range a.changes {
			w.emit(c)
		}
		return
	case slices.Contains(linkFaults, a.kind):
		w.strike(a)
		return
	case a.account != healthy:
		fault := accountFault{a.account, a.kind}
		w.locked(func() { w.faults[fault]++ })
		w.later(a.lasts, func() { w.locked(func() { w.faults[fault]-- }) })
		return
	case a.kind == deploy, a.kind == crash:
		w.acting.Go(func() { w.deploy(a.host, a.release, a.kind == crash) })
	case a.kind == snapshot:
		w.backUp()
	case a.kind == restore && !w.saved.upgraded && !w.plan.mayForgetAt(a.at):
		w.seen.add("restores left out, which would forget a handler", 1)
		return
	case a.kind == restore:
		w.goBack()
	case a.kind == dbDown:
		w.later(a.lasts, w.takeDown())
	}
	w.seen.add(string(a.kind), 1)
}

// strike arms a fault of a replica's link. SQLite has no connection that could go silent.
func (w *world) strike(a act) {
	r := w.on(a.host)
	if !w.db.IsPostgres() && a.kind != cutOne {
		a.kind = freeze
	}
	end := r.link.arm(&trap{kind: a.kind, steps: a.steps, struck: func() {
		r.log.Info("struck: " + string(a.kind))
		w.seen.add(string(a.kind), 1)
		w.disturb()
	}})
	w.later(a.lasts, func() {
		end()
		r.log.Info("over: " + string(a.kind))
	})
}

// takeDown cuts every connection, and refuses new ones until bringUp is called.
func (w *world) takeDown() (bringUp func()) {
	w.disturb()
	w.db.outages.Add(1)
	var replicas []*replica
	w.locked(func() { replicas = w.replicas })
	var cutting sync.WaitGroup
	for _, r := range replicas {
		cutting.Go(r.link.cutAll)
	}
	cutting.Wait()
	return func() {
		w.db.outages.Add(-1)
		w.disturb()
	}
}

func (w *world) backUp() {
	saved, err := savedState{began: w.elapsed()}, error(nil)
	w.locked(func() { saved.upgraded = w.upgraded })
	saved.backup, err = w.db.backUp()
	require.NoError(w.t, err)
	saved.ended = w.elapsed()
	w.saved = saved
}

// goBack restores the last backup under the running replicas.
func (w *world) goBack() {
	defer w.takeDown()()
	require.NoError(w.t, w.db.restore(w.saved.backup))
	w.locked(func() { w.undone = append(w.undone, span{w.saved.began, w.saved.ended, w.elapsed()}) })
}

func (w *world) emit(c change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events, err := w.vendor.change(c, w.upgraded)
	require.NoError(w.t, err)
	for _, e := range events {
		e.account, e.emitted, e.lost, e.hasAfter = c.account, w.elapsed(), c.copies == 0, w.upgraded
		w.events, w.byID[e.id] = append(w.events, e), e
		for n := range c.copies {
			w.later(c.delay, func() { w.deliver(e, c.host+n) })
		}
	}
}

// deliver tries the hosts in turn until one answers 200. Like a load balancer, it passes over those that are unwell.
func (w *world) deliver(e *event, host int) {
	for ; ; host++ {
		if r := w.on(host); !r.link.impaired() && w.post(r, e) {
			return
		}
		if !sleep(w.ctx, 4*tick) {
			return
		}
	}
}

func (w *world) post(r *replica, e *event) (acknowledged bool) {
	reply, sent := httptest.NewRecorder(), w.elapsed()
	r.receiver.Handler(accountName(e.account)).ServeHTTP(reply, w.vendor.webhook(e, r.clock.Now()))
	r.log.Info("delivery", "event_id", e.id, "about", e.about, "status", reply.Code)
	// The clocks can jump between the signature and its check.
	assert.Contains(w.t, []int{http.StatusOK, http.StatusServiceUnavailable, http.StatusUnauthorized}, reply.Code)
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.account == healthy {
		w.prompts = append(w.prompts, wait{"the answer to " + e.id, sent, w.elapsed()})
	}
	if reply.Code == http.StatusOK {
		e.deliveries = append(e.deliveries, delivery{sent, w.elapsed()})
	}
	return reply.Code == http.StatusOK
}

func (w *world) hasFault(account int, k kind) (has bool) {
	w.locked(func() { has = w.faults[accountFault{account, k}] > 0 })
	return has
}

// meets reports whether an account has a fault now, and counts it if so.
func (w *world) meets(account int, k kind) bool {
	has := w.hasFault(account, k)
	if has {
		w.seen.add(string(k), 1)
	}
	return has
}

// hang waits for the end of a fault, or of ctx.
func (w *world) hang(ctx context.Context, account int, k kind) {
	for w.hasFault(account, k) && ctx.Err() == nil {
		sleep(ctx, tick)
	}
}

func (w *world) about(id string) (about string) {
	w.locked(func() {
		if e := w.byID[id]; e != nil {
			about = e.about
		}
	})
	return about
}

func (w *world) elapsed() time.Duration { return time.Since(w.start) }

// now is the true time, from which each host's clock is skewed.
func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.jumped.Load())) }

func (w *world) later(delay time.Duration, do func()) {
	w.acting.Go(func() {
		sleep(w.ctx, delay)
		do()
	})
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// Write adds a line to the journal.
func (w *world) Write(line []byte) (n int, err error) {
	w.locked(func() { _, err = fmt.Fprintf(&w.journal, "%8.3f %s", w.elapsed().Seconds(), line) })
	return len(line), err
}

func brief(_ []string, a slog.Attr) slog.Attr {
	if slices.Contains([]string{slog.TimeKey, slog.LevelKey, "vendor", "stack"}, a.Key) {
		return slog.Attr{}
	}
	return a
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
