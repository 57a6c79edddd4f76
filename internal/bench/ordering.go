package main

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

func orderingJobs() (jobs []job) {
	for _, f := range feeds {
		jobs = append(jobs, single("ordering/doorloom/"+f.name, target{}, &side{name: ours, n: 50_000, run: f.admitEvents}))
	}
	return append(jobs,
		single("ordering/doorloom/cursor", target{}, &side{name: ours, n: 1_024_000, run: observeSequences}),
		single("ordering/birp", target{}, &side{name: ours, n: 50_000, run: admitRecords}))
}

// admitting times admit on n events, each of which must apply, with their
// marks in a map. The events are one for each key, which admit makes newer.
func admitting[E, M any](ctx context.Context, n int, parse func(i int) (E, error), key func(E) string, admit func(marks *M, e E, i int) bool) (sample, error) {
	events, held := make([]E, manyProperties), map[string]*M{}
	for i := range events {
		var err error
		if events[i], err = parse(i + 1); err != nil {
			return nil, err
		}
	}
	return timed(ctx, n, func(context.Context) error {
		applied := 0
		for i := range n {
			event := events[i%len(events)]
			name := key(event)
			if held[name] == nil {
				held[name] = new(M)
			}
			if admit(held[name], event, i) {
				applied++
			}
		}
		return expect("admitted events", applied, n)
	})
}

func (f feed) admitEvents(ctx context.Context, n int) (sample, error) {
	parse := func(i int) (doorloom.Event, error) { return doorloom.ParseEvent(f.availability(i).body()) }
	return admitting(ctx, n, parse, doorloom.OrderKey, func(marks *doorloom.Marks, event doorloom.Event, i int) bool {
		newer := event.(doorloom.AvailabilityChanged)
		newer.Sequence = int64(i + 1)
		return len(marks.Admit(newer)) == 1
	})
}

func admitRecords(ctx context.Context, n int) (sample, error) {
	parse := func(i int) (birp.Event, error) {
		return birp.ParseEvent(nil, birpEvent(i, "product.updated", appendProduct(nil, i)))
	}
	return admitting(ctx, n, parse, birp.OrderKey, func(marks *birp.Marks, e birp.Event, i int) bool {
		e.UpdatedAt = e.UpdatedAt.Add(time.Duration(i) * time.Second)
		e.OccurredAt = e.UpdatedAt
		return marks.Admit(e) == birp.Decision{Apply: true}
	})
}

// observeSequences shuffles each block of 64 sequences, so that gaps open and close.
func observeSequences(ctx context.Context, n int) (sample, error) {
	const block, stride = 64, 27
	return timed(ctx, n, func(context.Context) error {
		var cursor doorloom.Cursor
		for i := range n {
			cursor.Observe(int64(i - i%block + i*stride%block + 1))
		}
		return expect("the cursor", cursor.Position, int64(n))
	})
}
