package sqlite

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// backlog has writers that take the gate for 5 ms at a time, for a second.
func backlog(t *testing.T, g *gate, writers int) *sync.WaitGroup {
	var all sync.WaitGroup
	for end := time.Now().Add(time.Second); writers > 0; writers-- {
		all.Go(func() {
			for time.Now().Before(end) {
				leave, err := g.enter(t.Context(), false)
				if err != nil {
					t.Error(err)
					return
				}
				time.Sleep(5 * time.Millisecond)
				leave()
			}
		})
	}
	return &all
}

func TestBacklogLeavesTheLockFreeForWritersThatPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, free := gateOf(t.TempDir()), 0
		defer backlog(t, g, 2).Wait()
		for range 100 { // as another process does under busy_timeout
			time.Sleep(7100 * time.Microsecond)
			synctest.Wait()
			free += 1 - len(g.writer)
		}
		require.Greater(t, free, 10)
	})
}

func TestDeliveryWaitsForOneWriterOfABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gateOf(t.TempDir())
		defer backlog(t, g, 20).Wait()
		time.Sleep(101 * time.Millisecond)
		began := time.Now()
		leave, err := g.enter(t.Context(), true)
		require.NoError(t, err)
		leave()
		require.LessOrEqual(t, time.Since(began), 5*time.Millisecond)
	})
}
