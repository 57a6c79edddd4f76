package operations

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/internal/testdb"
)

var (
	long      = flag.Bool("long", false, "run the long set of histories")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	histories = flag.Uint64("histories", 0, "how many histories to run on each database, in place of the set's own number")
	forget    = flag.Bool("forget", false, "also restore backups that predate a handler, under replicas that may never have seen it")
	width     = flag.Int("width", 4, "how many histories run side by side on PostgreSQL; each takes about 20 connections")
)

func TestHistories(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		each(t, byForm[uint64](8, 1000), runtime.GOMAXPROCS(0), func(t *testing.T, seed uint64, seen *tally) {
			synctest.Test(t, func(t *testing.T) { play(t, testdb.SQLite(t), newPlan(seed, 30*time.Second), seen) })
		})
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		each(t, byForm[uint64](4, 300), *width, func(t *testing.T, seed uint64, seen *tally) {
			play(t, testdb.Postgres(t), newPlan(seed, byForm(1500*time.Millisecond, 12*time.Second)), seen)
		})
	})
}

func TestSeedFixesItsPlan(t *testing.T) {
	for seed := range uint64(50) {
		first, again := newPlan(seed, time.Minute), newPlan(seed, time.Minute)
		assert.Equal(t, first, again)
		assert.NotEqual(t, first, newPlan(seed+2, time.Minute))
	}
}

func byForm[T any](short, longForm T) T {
	if *long {
		return longForm
	}
	return short
}

// each runs a subtest for each seed, and logs what happened in them. They wait more than
// they work, so t.Parallel would run too few at once.
func each(t *testing.T, count uint64, width int, history func(*testing.T, uint64, *tally)) {
	if *histories > 0 {
		count = *histories
	}
	seen := newTally()
	var group errgroup.Group
	group.SetLimit(width)
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		group.Go(func() error {
			t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
				history(t, seed, seen)
				seen.add("histories", 1)
			})
			return nil
		})
	}
	_ = group.Wait() // No history returns an error.
	t.Log(seen)
	if seen.counts["histories"] >= 300 { // So many prove too little unless every fault has met work.
		for _, k := range slices.Concat(handlerFaults, outsideFaults, []kind{deploy, crash, restore, dbDown, freeze, cutOne, daysPass}) {
			assert.Positive(t, seen.counts[string(k)], "no history had: %s", k)
		}
	}
}

// tally counts what happened. It is safe for concurrent use.
type tally struct {
	mu      sync.Mutex
	counts  map[string]int
	longest map[string]time.Duration
}

func newTally() *tally { return &tally{counts: map[string]int{}, longest: map[string]time.Duration{}} }

func (t *tally) add(what string, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what] += n
}

func (t *tally) timed(what string, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts["timed "+what]++
	t.longest["timed "+what] = max(t.longest["timed "+what], took)
}

func (t *tally) String() string {
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%9d %s", t.counts[what], what)
		if longest, timed := t.longest[what]; timed {
			fmt.Fprintf(&text, ", the longest %v", longest.Round(time.Millisecond))
		}
	}
	return text.String()
}
