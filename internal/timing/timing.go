// Package timing holds the clock and the backoff that clients and receivers share.
package timing

import (
	"cmp"
	"context"
	"time"

	"github.com/oncekit/oncekit/kit"
)

// System is the real clock.
type System struct{}

// Now returns the current time.
func (System) Now() time.Time { return time.Now() }

// Sleep waits for d or for the end of ctx.
func (System) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// OrSystem returns c, or the real clock if c is nil.
func OrSystem(c kit.Clock) kit.Clock { return cmp.Or[kit.Clock](c, System{}) }

// Backoff returns the wait after the given number of failures: shortest,
// doubled for each further failure up to longest, less up to a half at random.
func Backoff(shortest, longest time.Duration, failures int) time.Duration {
	wait := min(shortest, longest)
	for ; failures > 1 && wait < longest; failures-- {
		wait += min(wait, longest-wait)
	}
	return wait - Jitter(wait/2)
}
