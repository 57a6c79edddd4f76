package operations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/oncekit/oncekit/kit"
)

const poolSize = 5

// replica is one process of the application.
type replica struct {
	world    *world
	release  release
	link     *link
	pool     *sql.DB
	clock    clock
	log      *slog.Logger
	receiver kit.Receiver
	stop     context.CancelFunc
}

// clock is a host's own idea of the time.
type clock struct {
	world *world
	skew  time.Duration
}

func (c clock) Now() time.Time { return c.world.now().Add(c.skew) }

func (c clock) Sleep(ctx context.Context, d time.Duration) error {
	for end := c.Now().Add(d); c.Now().Before(end) && ctx.Err() == nil; {
		sleep(ctx, min(end.Sub(c.Now()), tick)) // The time may jump meanwhile.
	}
	return ctx.Err()
}

func (r *replica) options() kit.ReceiverOptions {
	return kit.ReceiverOptions{HandlerTimeout: r.world.plan.handlerTimeout}
}

func (w *world) newReplica(host int, release release) *replica {
	r := &replica{world: w, release: release, clock: clock{w, w.plan.hosts[host].skew}}
	w.locked(func() {
		r.link = newLink(w.db, fmt.Sprintf("%d.%d", host, len(w.replicas)))
		w.replicas = append(w.replicas, r)
	})
	r.log, r.pool = w.log.With("replica", r.link.name), sql.OpenDB(r.link)
	r.pool.SetMaxOpenConns(poolSize)
	r.pool.SetMaxIdleConns(poolSize)
	return r
}

// open makes the replica's receiver, and adds the accounts.
func (r *replica) open(ctx context.Context) error {
	receiver, add, err := r.world.vendor.newReceiver(ctx, r)
	for account := 0; err == nil && account < accounts; account++ {
		err = add(account)
	}
	r.receiver = receiver
	return err
}

// deploy replaces a host's replica. The old one stops once the new one runs, unless it crashes first.
func (w *world) deploy(host int, release release, crashes bool) {
	w.deploying[host] <- struct{}{}
	defer func() { <-w.deploying[host] }()
	old := w.on(host)
	if crashes {
		w.disturb()
		old.link.kill()
		old.stop()
		w.disturb()
	}
	r, began := w.newReplica(host, release), w.elapsed()
	for err := r.open(w.ctx); err != nil; err = r.open(w.ctx) {
		r.log.Info("could not start", "error", err)
		if !sleep(w.ctx, 5*tick) {
			assert.NoError(w.t, r.pool.Close())
			return
		}
	}
	r.log.Info("started", "release", fmt.Sprintf("%+v", release))
	ctx, stop := context.WithCancel(w.ctx)
	r.stop = stop
	w.running.Go(func() {
		err := r.receiver.Run(ctx)
		r.link.kill()
		assert.NoError(w.t, errors.Join(err, r.pool.Close()))
	})
	w.locked(func() {
		w.hosts[host], w.upgraded = r, w.upgraded || (host == 0 && release == complete)
		w.prompts = append(w.prompts, wait{"the start of replica " + r.link.name, began, w.elapsed()})
	})
	if old != nil {
		old.stop()
	}
}

// on returns the replica that a host has now.
func (w *world) on(host int) (r *replica) {
	w.locked(func() { r = w.hosts[host%len(w.hosts)] })
	return r
}
