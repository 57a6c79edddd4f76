package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/oncekit/oncekit/doorloom"
)

var (
	p99Wait     = metric{name: "p99 wait", unit: nanoseconds}
	longestWait = metric{name: "longest wait", unit: nanoseconds}
	backlogTime = metric{name: "time of the backlog", unit: nanoseconds}
)

func waitingJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		backlog := s.pick(50_000, 15_000)
		behind := e.on(ours, backlog, poolSize, waitingBehindBacklog)
		jobs = append(jobs,
			job{rows: []row{{
				name: "latency/" + e.name + "/p99", ours: figure{e.on(ours, s.pick(300, 150), poolSize, waitingWhenIdle), p99Wait},
				target: target{under, float64(10 * time.Millisecond)},
			}}},
			// An event that queued behind the backlog would wait for nearly all of it.
			once(row{
				name: fmt.Sprintf("starvation/%s/%d", e.name, backlog),
				ours: figure{behind, longestWait}, against: []figure{{behind, backlogTime}}, target: target{within, 0.2},
			}))
	}
	return jobs
}

// A probe is a second account, which sends one event at a time and notes how
// long each takes from the start of its delivery to its handler.
type probe struct {
	doorloomApp
	hook    http.Handler
	handled chan arrival
	waits   []float64
}

type arrival struct {
	sequence int64
	at       time.Time
}

func newProbe(ctx context.Context, d *database) (p *probe, err error) {
	const name = "probe"
	p = &probe{handled: make(chan arrival, 16)}
	p.doorloomApp, err = newDoorloomApp(ctx, d, func(cfg *doorloom.ReceiverConfig) {
		save := cfg.OnAvailability
		cfg.OnAvailability = func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
			if e.Account != name {
				return save(ctx, tx, e)
			}
			p.handled <- arrival{e.Sequence, time.Now()}
			return nil
		}
	})
	if err == nil {
		p.hook, err = p.add(ctx, name)
	}
	return p, err
}

// sendWhile pauses before each event, so that the last has been finished.
func (p *probe) sendWhile(ctx context.Context, more func() bool) error {
	for sequence := 1; more(); sequence++ {
		if err := pause(ctx, 3*time.Millisecond); err != nil {
			return err
		}
		event := small.delivery(sequence)
		sent := time.Now()
		if err := event.to(ctx, p.hook); err != nil {
			return err
		}
		got, err := receive(ctx, p.handled)
		if err := errors.Join(err, expect("the handled sequence", got.sequence, int64(sequence))); err != nil {
			return err
		}
		p.waits = append(p.waits, float64(got.at.Sub(sent)))
	}
	return nil
}

func waitingWhenIdle(ctx context.Context, d *database, n int) (sample, error) {
	// The first events meet the start of Run, and connections with no prepared statements.
	const warm = 32
	p, err := newProbe(ctx, d)
	if err != nil {
		return nil, err
	}
	if _, err = p.apply(ctx, timed, n, tally{}, func(ctx context.Context) error {
		return p.sendWhile(ctx, func() bool { return len(p.waits) < warm+n })
	}); err != nil {
		return nil, err
	}
	return sample{p99Wait: quantile(p.waits[warm:], 0.99)}, nil
}

func waitingBehindBacklog(ctx context.Context, d *database, n int) (sample, error) {
	p, err := newProbe(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := p.catchUp(ctx, d, small, n); err != nil {
		return nil, err
	}
	got, err := p.apply(ctx, timed, 1, tallyOf(0, n, small.nights), func(ctx context.Context) error {
		return p.sendWhile(ctx, func() bool { return len(p.waits) == 0 || p.calls.Load() < int64(n) })
	})
	if err != nil {
		return nil, err
	}
	return sample{longestWait: slices.Max(p.waits), backlogTime: got[perUnit]}, nil
}
