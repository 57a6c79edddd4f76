package sqlite

import (
	"context"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// gate queues this process's writers to one SQLite file, which SQLite itself
// would leave to poll. At most one ordinary writer is ahead of an urgent one.
type gate struct {
	writer, ordinary db.Semaphore
	// owed is rest that the holder of ordinary has yet to take.
	owed time.Duration
}

// gates has one gate for each file, shared by all receivers and pools.
var gates sync.Map

func gateOf(path string) *gate {
	g, _ := gates.LoadOrStore(path, &gate{writer: make(db.Semaphore, 1), ordinary: make(db.Semaphore, 1)})
	return g.(*gate)
}

// enter returns the function that leaves.
func (g *gate) enter(ctx context.Context, urgent bool) (func(), error) {
	if urgent {
		return g.writer.Release, g.writer.Acquire(ctx)
	}
	if err := g.ordinary.Acquire(ctx); err != nil {
		return nil, err
	}
	if err := g.writer.Acquire(ctx); err != nil {
		g.ordinary.Release()
		return nil, err
	}
	entered := time.Now()
	return func() {
		g.writer.Release()
		// Writers outside the gate poll for the lock. A backlog would shut them
		// out if it never rested.
		g.owed += min(time.Since(entered)/5, 50*time.Millisecond)
		if g.owed > 2*time.Millisecond {
			time.Sleep(g.owed)
			g.owed = 0
		}
		g.ordinary.Release()
	}, nil
}
