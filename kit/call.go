package kit

import (
	"context"
	"net/http"
	"time"
)

// RetryPolicy bounds a call. A zero field takes its default.
type RetryPolicy struct {
	// MaxAttempts is the number of failed attempts that ends a call. The default is 8.
	MaxAttempts int
	// MinWait and MaxWait bound the backoff, unless Retry-After asks for more. The
	// defaults are 200 ms and 10 s.
	MinWait, MaxWait time.Duration
	// AttemptTimeout bounds one attempt, its reply body included. The default is 30 s.
	AttemptTimeout time.Duration
	// Timeout bounds the call, waits included. The default is 2 minutes.
	Timeout time.Duration
}

// Limiter is waited on before every request. A *rate.Limiter from
// golang.org/x/time/rate is one.
type Limiter interface {
	Wait(ctx context.Context) error
}

// Clock tells the time and waits. The fakes' Clock is one, and makes waits instant.
type Clock interface {
	Now() time.Time
	// Sleep returns after d, or with the context's error when it ends first.
	Sleep(ctx context.Context, d time.Duration) error
}

// Response describes the last reply of a call.
type Response struct {
	// Status is 0 if there was no reply.
	Status int
	Header http.Header
	Body   []byte
	// Attempts counts the requests that were tried.
	Attempts int
	// Replayed reports that the vendor answered from its store and ran nothing.
	Replayed bool
	// Key is the idempotency key, if the call had one.
	Key string
}
