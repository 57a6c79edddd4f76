package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"
)

const idleAccounts = 1000

var queryRate = metric{name: "queries a second", unit: perSecond}

func idleJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		jobs = append(jobs, job{rounds: 1, cold: true, rows: []row{{
			name: "idle/" + e.name + "/queries", ours: figure{e.on(ours, s.pick(10, 3), 1, idling), queryRate}, target: target{under, 5},
		}}})
	}
	return jobs
}

// idling counts a receiver's queries over some seconds in which nothing arrives.
func idling(ctx context.Context, d *database, seconds int) (sample, error) {
	var queries atomic.Int64
	watched := &database{engine: d.engine, DB: d.counted(&queries)}
	app, err := newDoorloomApp(ctx, watched)
	for i := 1; err == nil && i < idleAccounts; i++ {
		_, err = app.add(ctx, "account-"+strconv.Itoa(i))
	}
	if err != nil {
		return nil, err
	}
	rate := func(ctx context.Context, window time.Duration) (float64, error) {
		before, began := queries.Load(), time.Now()
		err := pause(ctx, window)
		return float64(queries.Load()-before) / time.Since(began).Seconds(), err
	}
	var idle float64
	_, err = app.apply(ctx, timed, 1, tallyOf(0, 1, small.nights), func(ctx context.Context) (err error) {
		// Run begins with a catch-up of each account, which makes far more queries
		// than this. A receiver that never calms down is measured as it is.
		const calm, patience = 50, time.Minute
		began := time.Now()
		if err := until(ctx, 0, func() (bool, error) {
			now, err := rate(ctx, time.Second)
			return now < calm || time.Since(began) > patience, err
		}); err != nil {
			return err
		}
		if idle, err = rate(ctx, time.Duration(seconds)*time.Second); err != nil {
			return err
		}
		// The receiver must still be at work, and the counter must see it.
		before := queries.Load()
		err = small.delivery(1).to(ctx, app.hook)
		return errors.Join(err, expect("the counter moved", queries.Load() > before, true))
	})
	return sample{queryRate: idle}, err
}
