package store

import (
	"context"
	"sync"
	"time"
)

// gate queues this process's writers to one SQLite file, which SQLite itself
// would leave to poll. At most one ordinary writer is ahead of an urgent one.
type gate struct {
	writer, ordinary chan struct{}
	// owed is rest that the holder of ordinary has yet to take.
	owed time.Duration
}

// gates has one gate for each file, shared by all receivers and pools.
var gates sync.Map

func gateOf(path string) *gate {
	g, _ := gates.LoadOrStore(path, &gate{writer: make(chan struct{}, 1), ordinary: make(chan struct{}, 1)})
	return g.(*gate)
}

// enter returns the function that leaves.
func (g *gate) enter(ctx context.Context, urgent bool) (func(), error) {
	if urgent {
		return func() { <-g.writer }, acquire(ctx, g.writer)
	}
	if err := acquire(ctx, g.ordinary); err != nil {
		return nil, err
	}
	if err := acquire(ctx, g.writer); err != nil {
		<-g.ordinary
		return nil, err
	}
	entered := time.Now()
	return func() {
		<-g.writer
		// Writers outside the gate poll for the lock. A backlog would shut them
		// out if it never rested.
		if g.owed += min(time.Since(entered)/5, 50*time.Millisecond); g.owed > 2*time.Millisecond {
			time.Sleep(g.owed)
			g.owed = 0
		}
		<-g.ordinary
	}, nil
}

func acquire(ctx context.Context, slot chan<- struct{}) error {
	select {
	case slot <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
