package operations

import (
	"context"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
	"sync"
)

var (
	errReset   = errors.New("connection reset")
	errRefused = errors.New("connection refused")
)

// link is one replica's way to the database, and a [driver.Connector]. Each send and each
// reply is a step, at which a fault can strike.
type link struct {
	db *database
	// name tells the replicas apart.
	name string

	mu    sync.Mutex
	conns map[*conn]bool
	traps []*trap
	// frozen and partitioned count the faults that are in force.
	frozen, partitioned int
	dead                bool
	// changed is closed, and replaced, when a fault may have ended.
	changed chan struct{}
}

// trap is a fault that waits for its step.
type trap struct {
	kind  kind
	steps int
	// struck is called as it strikes the victim.
	struck func()
	victim *conn
}

func newLink(db *database, name string) *link {
	return &link{db: db, name: name, conns: map[*conn]bool{}, changed: make(chan struct{})}
}

func (l *link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

// await returns once blocked, which runs under the lock, reports false.
func (l *link) await(ctx context.Context, blocked func() bool) error {
	for {
		l.mu.Lock()
		wait, changed := blocked(), l.changed
		l.mu.Unlock()
		if !wait {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awake waits while the replica is frozen, which no context can end. It reports false if the replica is dead.
func (l *link) awake() (alive bool) {
	_ = l.await(context.Background(), func() bool {
		alive = !l.dead
		return alive && l.frozen > 0
	})
	return alive
}

func (l *link) impaired() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dead || l.frozen > 0 || l.partitioned > 0
}

// arm returns the function that ends the fault, or takes it back if it has not struck.
func (l *link) arm(t *trap) (end func()) {
	l.update(func() { l.traps = append(l.traps, t) })
	return func() {
		var victim *conn
		l.update(func() {
			l.traps, victim = slices.DeleteFunc(l.traps, func(other *trap) bool { return other == t }), t.victim
		})
		switch {
		case victim == nil:
		case t.kind == freeze:
			l.update(func() { l.frozen-- })
		case t.kind == partition:
			l.cutAll()
			l.update(func() { l.partitioned-- })
		default:
			victim.cut()
		}
	}
}

// step springs the traps that have waited for it.
func (l *link) step(c *conn) {
	var sprung []*trap
	l.mu.Lock()
	for _, t := range l.traps {
		t.steps--
		if t.steps >= 0 || t.victim != nil {
			continue
		}
		t.victim, sprung = c, append(sprung, t)
		switch t.kind {
		case freeze:
			l.frozen++
		case partition:
			l.partitioned++
		case silenceOne:
			c.silent = true
		default:
		}
	}
	l.mu.Unlock()
	for _, t := range sprung {
		t.struck()
		if t.kind == cutOne {
			c.cut()
		}
	}
}

// cutAll cuts side by side, since a statement on one connection may be waiting for another's lock.
func (l *link) cutAll() {
	l.mu.Lock()
	conns := slices.Collect(maps.Keys(l.conns))
	l.mu.Unlock()
	var cutting sync.WaitGroup
	for _, c := range conns {
		cutting.Go(c.cut)
	}
	cutting.Wait()
}

func (l *link) kill() {
	l.update(func() { l.dead = true })
	l.cutAll()
}

func (l *link) Driver() driver.Driver { return l.db.admin.Driver() }

func (l *link) Connect(ctx context.Context) (driver.Conn, error) {
	if !l.awake() || l.db.isDown() {
		return nil, errRefused
	}
	if err := l.await(ctx, func() bool { return l.partitioned > 0 && !l.dead }); err != nil {
		return nil, err
	}
	inner, err := l.Driver().Open(l.db.Source)
	if err != nil {
		return nil, err
	}
	c, dead := &conn{link: l, inner: inner.(innerConn), prepared: map[string]innerStatement{}}, false
	l.update(func() { l.conns[c], dead = true, l.dead })
	if dead || l.db.isDown() {
		c.cut()
		return nil, errRefused
	}
	return c, nil
}
