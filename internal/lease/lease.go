// Package lease has what the inbox's and the outbox's claims have in common.
//
// A lease only avoids wasted work: every write that ends a claim also checks its owner.
// Leases are timed by the database's clock, never by a replica's.
package lease

import (
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// Length is how long the claims of a process that has died or frozen stay its own.
	Length = 3 * time.Second
	// Interval is the time between renewals.
	Interval = Length / 4
)

// NewOwner returns a number that stands for one holder of leases. It is never 0.
func NewOwner() int64 { return rand.Int64() | 1 } //nolint:gosec // It only has to differ from the others.

// Keep calls renew at each interval. A call that hangs, as on a connection that has gone
// silent, does not hold up the next. Once stop has returned, no call is under way.
func Keep(interval time.Duration, renew func()) (stop func()) {
	const overlap = 2
	done := make(chan struct{})
	var renewing sync.WaitGroup
	tick := time.NewTicker(interval)
	for range overlap {
		renewing.Go(func() {
			for {
				select {
				case <-done:
					return
				case <-tick.C:
					renew()
				}
			}
		})
	}
	return func() {
		tick.Stop()
		close(done)
		renewing.Wait()
	}
}
