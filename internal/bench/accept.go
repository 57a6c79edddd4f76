package main

import (
	"context"
	"fmt"
	"net/http"
)

func acceptJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		for _, load := range []struct {
			senders, n int
			speedUp    float64
		}{
			{1, 1_000, 2}, // Fewer would time only the growth of a new write-ahead log.
			{senders, either(e, s.pick(6_400, 1_280), s.pick(2_560, 640)), either(e, 4.0, 10)},
		} {
			for _, f := range feeds {
				a := accepting{f, load.senders}
				jobs = append(jobs, single(fmt.Sprintf("accept/%s/%d/%s", e.name, load.senders, f.name), target{faster, load.speedUp},
					e.on(ours, load.n, poolSize, a.oncekit), e.on("River", load.n, e.peerPool(), a.river)))
			}
		}
	}
	return jobs
}

// accepting stores webhooks, and applies none.
type accepting struct {
	feed
	senders int
}

// warmEvents go before the clock starts, so that statements are prepared. They
// are sent again after it stops, and must then add nothing.
const warmEvents = 64

func (a accepting) send(ctx context.Context, hook http.Handler, n int) (sample, error) {
	all := a.deliveries(warmEvents + n)
	send := func(ctx context.Context, some []delivery) error {
		return inParallel(ctx, a.senders, len(some), func(ctx context.Context, i int) error { return some[i].to(ctx, hook) })
	}
	if err := send(ctx, all[:warmEvents]); err != nil {
		return nil, err
	}
	got, err := timed(ctx, n, func(ctx context.Context) error { return send(ctx, all[warmEvents:]) })
	if err != nil {
		return nil, err
	}
	return got, send(ctx, all[:warmEvents])
}

func (a accepting) oncekit(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newDoorloomApp(ctx, d)
	if err != nil {
		return nil, err
	}
	got, err := a.send(ctx, app.hook, n)
	if err != nil {
		return nil, err
	}
	return got, expectPending(ctx, app.runner, warmEvents+n)
}

func (a accepting) river(ctx context.Context, d *database, n int) (sample, error) {
	queue, err := newRiver(ctx, d)
	if err != nil {
		return nil, err
	}
	hook, err := queue.hook()
	if err != nil {
		return nil, err
	}
	got, err := a.send(ctx, hook, n)
	if err != nil {
		return nil, err
	}
	return got, expectRiverJobs(ctx, d, "available", warmEvents+n)
}
