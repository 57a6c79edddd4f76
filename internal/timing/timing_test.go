package timing_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/timing"
)

func TestBackoffStaysWithinItsBoundsAndNeverOverflows(t *testing.T) {
	for _, c := range []struct {
		shortest, longest time.Duration
		failures          int
		most              time.Duration
	}{
		{100, 1000, 1, 100}, {100, 1000, 4, 800}, {100, 1000, 5, 1000}, {100, 10, 1, 10}, {0, 10, 3, 0},
		{time.Second, math.MaxInt64, math.MaxInt, math.MaxInt64},
	} {
		for range 100 {
			wait := timing.Backoff(c.shortest, c.longest, c.failures)
			require.LessOrEqual(t, wait, c.most)
			require.GreaterOrEqual(t, wait, c.most/2)
		}
	}
}

func TestSleepEndsWithItsTimeOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := timing.OrSystem(nil)
		began := clock.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		require.NoError(t, clock.Sleep(ctx, time.Minute))
		require.ErrorIs(t, clock.Sleep(ctx, time.Minute), context.DeadlineExceeded)
		assert.Equal(t, 90*time.Second, time.Since(began))
	})
}
