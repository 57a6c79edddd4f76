package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

var queryRate = metric{name: "queries a second", unit: perSecond}

func idleJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		add := func(name string, run trial) {
			jobs = append(jobs, once(row{name: "idle/" + e.name + "/" + name, ours: figure{e.on(ours, s.pick(4, 3), 1, run), queryRate}, target: target{under, 5}}))
		}
		add("receiver", idleReceiver)
		add("outbox", idleOutbox)
	}
	return jobs
}

// A meter counts the queries of a pool.
type meter struct{ queries atomic.Int64 }

// watch returns d with a pool whose queries are counted.
func (m *meter) watch(d *database) *database {
	return &database{engine: d.engine, DB: d.counted(&m.queries)}
}

func (m *meter) rate(ctx context.Context, window time.Duration) (float64, error) {
	before, began := m.queries.Load(), time.Now()
	err := pause(ctx, window)
	return float64(m.queries.Load()-before) / time.Since(began).Seconds(), err
}

// idleRate counts over some seconds in which nothing arrives. It then calls wake, which the counter must see.
func (m *meter) idleRate(ctx context.Context, seconds int, wake func() error) (float64, error) {
	// The start of Run makes far more queries than this. A runner that never calms down is measured as it is.
	const calm, patience = 50, time.Minute
	began := time.Now()
	if err := until(ctx, 0, func() (bool, error) {
		now, err := m.rate(ctx, time.Second)
		return now < calm || time.Since(began) > patience, err
	}); err != nil {
		return 0, err
	}
	idle, err := m.rate(ctx, time.Duration(seconds)*time.Second)
	before := m.queries.Load()
	err = errors.Join(err, wake())
	return idle, errors.Join(err, expect("the counter moved", m.queries.Load() > before, true))
}

func idleReceiver(ctx context.Context, d *database, seconds int) (sample, error) {
	var m meter
	app, err := newDoorloomApp(ctx, m.watch(d))
	if err != nil {
		return nil, err
	}
	hooks, err := app.addMany(ctx, manyAccounts)
	if err != nil {
		return nil, err
	}
	got := sample{}
	_, err = app.apply(ctx, timed, 1, small.tally(1), func(ctx context.Context) (err error) {
		got[queryRate], err = m.idleRate(ctx, seconds, func() error { return small.delivery(1).to(ctx, hooks[0]) })
		return err
	})
	return got, err
}

func idleOutbox(ctx context.Context, d *database, seconds int) (sample, error) {
	var m meter
	app, err := newOutboxApp(ctx, m.watch(d), sending{}.serve(d))
	for i := 1; err == nil && i < manyAccounts; i++ {
		err = app.add(ctx, accountName(i))
	}
	if err != nil {
		return nil, err
	}
	got := sample{}
	_, err = app.apply(ctx, timed, 1, tallyOf(0, 1, 1), func(ctx context.Context) (err error) {
		got[queryRate], err = m.idleRate(ctx, seconds, func() error { return app.queue(ctx, 1) })
		return err
	})
	return got, err
}
