package timing

import (
	"math/rand/v2"
	"sync"
	"time"
)

var jitter = struct {
	sync.Mutex
	*rand.Rand
}{Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))} //nolint:gosec // Jitter needs no secrecy.

// Jitter returns a random duration from 0 to limit, inclusive.
func Jitter(limit time.Duration) time.Duration {
	jitter.Lock()
	defer jitter.Unlock()
	return time.Duration(jitter.Int64N(int64(limit) + 1))
}

// SeedJitter makes the process's jitter repeatable, for a simulation.
func SeedJitter(seed uint64) {
	jitter.Lock()
	defer jitter.Unlock()
	jitter.Rand = rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // Jitter needs no secrecy.
}
