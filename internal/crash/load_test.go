//go:build unix

package crash

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const senders = 16

// delivery sends one event to the mirror at a URL.
type delivery func(ctx context.Context, url string) (status int, err error)

// load changes the vendors and delivers their events, each until it gets a 2xx.
type load struct {
	replicas []*replica
	// acknowledged counts the 2xx answers, and retried the attempts that got none.
	acknowledged, retried atomic.Int64
	// longest is the most nanoseconds that an attempt has taken.
	longest atomic.Int64
	// finish stops the changes, and returns once every event is acknowledged.
	finish func()
}

func startLoad(t *testing.T, v *vendors, replicas []*replica) *load {
	l := &load{replicas: replicas}
	changing, stopChanging := context.WithCancel(t.Context())
	sending, stopSending := context.WithCancel(t.Context())
	queue := make(chan delivery, senders)
	var work sync.WaitGroup
	work.Go(func() {
		defer close(queue)
		random := seeded(0)
		pace := time.Tick(4 * time.Millisecond)
		for i := 0; changing.Err() == nil && assert.NoError(t, v.change(i, random)); i++ {
			for _, d := range v.take() {
				if queue <- d; random.IntN(10) == 0 {
					queue <- d
				}
			}
			<-pace
		}
	})
	for i := range uint64(senders) {
		work.Go(func() {
			random := seeded(1 + i)
			for d := range queue {
				for !l.attempt(sending, d, random) && assert.NoError(t, sending.Err(), "an event got no 2xx") {
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
	l.finish = func() {
		stopChanging()
		defer time.AfterFunc(patience, stopSending).Stop()
		work.Wait()
	}
	t.Cleanup(l.finish)
	return l
}

func (l *load) attempt(ctx context.Context, d delivery, random *rand.Rand) bool {
	r := l.replicas[random.IntN(len(l.replicas))]
	url := r.url.Load()
	if url == nil {
		return false
	}
	r.inFlight.Add(1)
	defer r.inFlight.Add(-1)
	defer l.timed(time.Now())
	if status, err := d(ctx, *url); err != nil || status/100 != 2 {
		l.retried.Add(1)
		return false
	}
	l.acknowledged.Add(1)
	return true
}

func (l *load) timed(began time.Time) {
	took := int64(time.Since(began))
	for took > l.longest.Load() {
		took = max(took, l.longest.Swap(took))
	}
}

// passes returns a condition that holds once count has risen by so much.
func passes(count func() int64, by int64) func() bool {
	goal := count() + by
	return func() bool { return count() >= goal }
}

// take returns the deliveries of the events since the last call.
func (v *vendors) take() (deliveries []delivery) {
	for _, e := range v.doorloom.Take() {
		deliveries = append(deliveries, func(ctx context.Context, url string) (int, error) { return v.doorloom.Send(ctx, url+"/doorloom", e) })
	}
	for _, e := range v.birp.Take() {
		deliveries = append(deliveries, func(ctx context.Context, url string) (int, error) { return v.birp.Send(ctx, url+"/birp", e) })
	}
	return deliveries
}

func seeded(stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, stream)) //nolint:gosec // A seeded history must repeat.
}
