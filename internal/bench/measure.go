package main

import (
	"context"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/errgroup"
)

// A metric is a quantity of which less is better. Times are in nanoseconds.
type metric struct {
	name string
	unit unit
	// worst reports the highest of the rounds, not their median.
	worst bool
}

var (
	perUnit  = metric{name: "time per unit", unit: nanoseconds}
	peakHeap = metric{name: "peak heap", unit: heapBytes, worst: true}
)

// A measurer is [timed] or [timedWithHeap].
type measurer func(ctx context.Context, n int, work func(context.Context) error) (sample, error)

// timed measures the time of each of the n units that work does. In a profile,
// work and the goroutines that it starts have the side's name as the tag "timed".
func timed(ctx context.Context, n int, work func(context.Context) error) (got sample, err error) {
	runtime.GC()
	name, _ := pprof.Label(ctx, "side")
	pprof.Do(ctx, pprof.Labels("timed", name), func(ctx context.Context) {
		began := time.Now()
		err = work(ctx)
		got = sample{perUnit: float64(time.Since(began)) / float64(n)}
	})
	return got, err
}

// timedWithHeap also samples the process's heap, uncollected garbage included.
// The caller must hold no payloads.
func timedWithHeap(ctx context.Context, n int, work func(context.Context) error) (sample, error) {
	var peak uint64
	got, err := timed(ctx, n, func(ctx context.Context) error {
		done := make(chan error, 1)
		go func() { done <- work(ctx) }()
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for tick := time.Tick(5 * time.Millisecond); ; {
			metrics.Read(heap)
			peak = max(peak, heap[0].Value.Uint64())
			select {
			case err := <-done:
				return err
			case <-tick:
			}
		}
	})
	got[peakHeap] = float64(peak)
	return got, err
}

// timedPeer times a peer's workers from when start has returned, until done does.
// oncekit's own start is on the clock.
func timedPeer(ctx context.Context, n int, done, start func(context.Context) error) (sample, error) {
	var startUp time.Duration
	got, err := timed(ctx, n, func(ctx context.Context) error {
		began := time.Now()
		if err := start(ctx); err != nil {
			return err
		}
		startUp = time.Since(began)
		return done(ctx)
	})
	got[perUnit] -= float64(startUp) / float64(n)
	return got, err
}

// fillBatch is how many writes or jobs share a transaction while a queue is filled.
const fillBatch = 1000

// inBatches calls queue with the numbers 1 to n, size at a time.
func inBatches(ctx context.Context, n, size int, queue func(ctx context.Context, numbers ...int) error) error {
	for first := 1; first <= n; first += size {
		numbers := make([]int, min(size, n-first+1))
		for i := range numbers {
			numbers[i] = first + i
		}
		if err := queue(ctx, numbers...); err != nil {
			return err
		}
	}
	return nil
}

// inParallel calls do for each i below n. Caller k takes, in order, those
// whose remainder by callers is k.
func inParallel(ctx context.Context, callers, n int, do func(ctx context.Context, i int) error) error {
	var group errgroup.Group
	for k := range callers {
		group.Go(func() error {
			for i := k; i < n; i += callers {
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// until asks done at each interval, until it says yes or fails.
func until(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause(ctx, interval); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	_, err := receive(ctx, time.After(d))
	return err
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
