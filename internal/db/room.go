package db

import (
	"context"
	"database/sql"
	"runtime"
	"sync"
	"time"
	"weak"
)

const (
	// defaultRoom is how many handlers run at once on a pool that shows no limit.
	defaultRoom = 8
	// maxDefaultWorkers bounds them on a large pool.
	maxDefaultWorkers = 16
	// probeWait is how long a pool has to give one more connection, and probeRest the time between probes.
	probeWait, probeRest = 300 * time.Millisecond, time.Minute
	// dialWait is how long a new connection may take before that.
	dialWait = 2 * time.Second
)

// room counts the connections of one pool that handlers hold, for every receiver and
// outbox on it, and keeps one free for deliveries.
type room struct {
	mu   sync.Mutex
	used int
	// proven is the most connections that the pool is known to give at once.
	proven int
	probed time.Time
	// dials is set once the pool has kept a connection idle, as one on top of a pgxpool does not.
	dials bool
	// freed is closed, and replaced, when a place may have come free.
	freed chan struct{}
}

var rooms sync.Map // by weak.Pointer[sql.DB]

func roomOf(pool *sql.DB) *room {
	key := weak.Make(pool)
	r, known := rooms.LoadOrStore(key, &room{freed: make(chan struct{})})
	if !known {
		runtime.AddCleanup(pool, func(key weak.Pointer[sql.DB]) { rooms.Delete(key) }, key)
	}
	return r.(*room)
}

// Workers returns how many transactions may run handlers at once, given the caller's
// wish, or 0 for the default. It is 1 until [DB.Probe] has sized a pool that shows no limit.
func (d *DB) Workers(wanted int) int {
	d.room.mu.Lock()
	defer d.room.mu.Unlock()
	return min(d.places(), d.MaxWorkers(wanted))
}

// MaxWorkers is the most that Workers can come to.
func (d *DB) MaxWorkers(wanted int) int {
	switch size := d.pool.Stats().MaxOpenConnections; {
	case !d.Concurrent():
		return 1
	case wanted > 0:
		return wanted
	case size > 0:
		return min(max(size-1, 1), maxDefaultWorkers)
	}
	return defaultRoom
}

func (d *DB) places() int {
	stats := d.pool.Stats()
	d.room.dials = d.room.dials || stats.Idle > 0
	if stats.MaxOpenConnections > 0 {
		return max(stats.MaxOpenConnections-1, 1)
	}
	return max(d.room.proven-1, 1)
}

// NeedsProbe reports whether the caller should now call [DB.Probe]. Ask when there is
// work for more than one transaction.
func (d *DB) NeedsProbe(wanted int) bool {
	r := d.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.places() >= d.MaxWorkers(wanted) || d.pool.Stats().MaxOpenConnections > 0 || time.Since(r.probed) < probeRest {
		return false
	}
	r.probed = time.Now()
	return true
}

// Probe finds the size of a pool that shows no limit, by holding as many transactions as
// handlers would. The limit may be that of a pgxpool or a pooler behind it.
func (d *DB) Probe(ctx context.Context, wanted int) {
	r := d.room
	for held := 1; ; held++ {
		d.dialAhead(ctx)
		limited, cancel := context.WithTimeout(ctx, probeWait)
		tx, err := d.Begin(limited, ForBookkeeping)
		cancel()
		if err != nil {
			if ctx.Err() != nil { // It has found no limit, so the next need not wait.
				r.mu.Lock()
				r.probed = time.Time{}
				r.mu.Unlock()
			}
			return
		}
		defer func() { _ = tx.End() }()
		r.mu.Lock()
		enough := held > d.MaxWorkers(wanted)
		r.proven = max(r.proven, held)
		r.announce()
		r.mu.Unlock()
		if enough {
			return
		}
	}
}

// dialAhead leaves a connection idle, so that a server which is slow to connect to is not taken for a full pool.
func (d *DB) dialAhead(ctx context.Context) {
	d.room.mu.Lock()
	dials := d.room.dials
	d.room.mu.Unlock()
	if !dials {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	if conn, err := d.pool.Conn(ctx); err == nil {
		_ = conn.Close()
	}
}

// Occupy waits until handlers may take a connection, and returns the function that gives it up.
func (d *DB) Occupy(ctx context.Context) (leave func(), err error) {
	if !d.Concurrent() {
		return func() {}, nil
	}
	r := d.room
	for {
		r.mu.Lock()
		if r.used < d.places() {
			r.used++
			r.mu.Unlock()
			return r.leave, nil
		}
		freed := r.freed
		r.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *room) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used--
	r.announce()
}

func (r *room) announce() {
	close(r.freed)
	r.freed = make(chan struct{})
}
