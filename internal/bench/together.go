package main

import (
	"context"
	"errors"
	"net/http"
	"strconv"
)

func togetherJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		add := func(name string, t together, n int, goal target) {
			jobs = append(jobs, single("together/"+e.name+"/"+name, goal,
				e.on(ours, n, poolSize, t.oncekit), e.on("hand-written", n, e.peerPool(), t.handWritten)))
		}
		add(strconv.Itoa(senders), together{senders}, s.pick(6_400, 1_920), target{faster, either(e, 1.0, 2)})
		add("1", together{1}, 1_000, target{faster, either(e, 1.5, 1)})
		add("1/5000", together{1}, 5_000, target{})
		jobs = append(jobs, single("together/"+e.name+"/1/store-only", target{},
			e.on(ours, 1_000, poolSize, together{1}.storeOnly), e.on("hand-written", 1_000, e.peerPool(), together{1}.handWritten)))
	}
	return jobs
}

// together accepts events over HTTP, and ends when all are applied.
type together struct{ senders int }

func (t together) send(ctx context.Context, d *database, hook http.Handler, all []delivery) error {
	client, url := pooledClient(), d.serve(hook)
	return inParallel(ctx, t.senders, len(all), func(ctx context.Context, i int) error {
		_, err := post(ctx, client, url, all[i].header, all[i].body)
		return err
	})
}

func (t together) oncekit(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newDoorloomApp(ctx, d)
	if err != nil {
		return nil, err
	}
	all := small.deliveries(n)
	return app.apply(ctx, timed, n, tallyOf(0, n, small.nights), func(ctx context.Context) error { return t.send(ctx, d, app.hook, all) })
}

// storeOnly applies nothing, and so is the least that storing an event before applying it can take.
func (t together) storeOnly(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newDoorloomApp(ctx, d)
	if err != nil {
		return nil, err
	}
	all := small.deliveries(n)
	got, err := timed(ctx, n, func(ctx context.Context) error { return t.send(ctx, d, app.hook, all) })
	return got, errors.Join(err, expectPending(ctx, app.runner, n))
}

func (t together) handWritten(ctx context.Context, d *database, n int) (sample, error) {
	h, err := newHandWritten(ctx, d)
	if err != nil {
		return nil, err
	}
	hook, err := peerHook(h.handle)
	if err != nil {
		return nil, err
	}
	all, want := small.deliveries(n), tallyOf(0, n, small.nights)
	got, err := timed(ctx, n, func(ctx context.Context) error {
		if err := t.send(ctx, d, hook, all); err != nil {
			return err
		}
		return h.await(ctx, want)
	})
	if err != nil {
		return nil, err
	}
	// A repeat, and a new event that is older than its night's mark, change nothing.
	stale := small.availability(1)
	stale.sequence = 0
	err = errors.Join(all[0].to(ctx, hook), signed(doorloomHeader, stale.body()).to(ctx, hook))
	return got, errors.Join(err, h.await(ctx, want))
}
