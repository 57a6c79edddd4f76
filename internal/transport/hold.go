package transport

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

const (
	// maxRetryAfter keeps one mistaken header from stopping a client for good.
	maxRetryAfter = 24 * time.Hour
	// The calls that a hold kept waiting are spread over half its length, within these bounds.
	minSpread, maxSpread = 2 * time.Second, 30 * time.Second
)

var errHeld = fmt.Errorf("%w: an earlier reply's Retry-After has not passed", kit.ErrRateLimited)

// hold is a time for which the vendor has asked an account to send nothing.
type hold struct {
	until  time.Time
	spread time.Duration
}

// left returns how much of h remains. A nil hold has none.
func (h *hold) left(now time.Time) time.Duration {
	if h == nil {
		return 0
	}
	return max(h.until.Sub(now), 0)
}

// wait returns how long a call that has budget left sleeps for h. Its jitter
// takes at most half of the time that the call can spare.
func (h *hold) wait(now time.Time, budget time.Duration) time.Duration {
	left := h.left(now)
	if left == 0 || left >= budget {
		return left
	}
	return left + timing.Jitter(min(h.spread, (budget-left)/2))
}

// latestHold is the hold that ends last, of all that a client has been given.
type latestHold struct{ atomic.Pointer[hold] }

func (l *latestHold) extend(now time.Time, length time.Duration) {
	next := &hold{until: now.Add(length), spread: min(max(length/2, minSpread), maxSpread)}
	for {
		current := l.Load()
		if current.left(now) >= length || l.CompareAndSwap(current, next) {
			return
		}
	}
}

// retryAfter returns the wait that a reply asks for, or 0.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); seconds > 0 && (err == nil || errors.Is(err, strconv.ErrRange)) {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(max(at.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
