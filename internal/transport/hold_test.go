package transport_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
)

func listRooms(ctx context.Context, client *doolae.Client, opts ...doolae.CallOption) error {
	return client.Do(ctx, "GET", "/v1/rooms", nil, nil, opts...)
}

func TestRetryAfterHoldsEveryCallOfTheClient(t *testing.T) {
	for _, status := range []int{429, 503} {
		r := setup(t, stub.Reply(status, "", "Retry-After", "3600"), created)
		client := r.doolae()
		assert.Equal(t, time.Hour, apiError(t, listRooms(t.Context(), client)).RetryAfter)

		r.clock.Advance(10 * time.Minute)
		_, fresh := client.Messages.Create(t.Context(), note)
		_, resumed := client.Messages.Create(t.Context(), note, doolae.WithKey("k"))
		for err, outcome := range map[error]error{listRooms(t.Context(), client): nil, fresh: kit.ErrNoWork, resumed: kit.ErrOutcomeUnknown} {
			require.ErrorIs(t, err, kit.ErrRateLimited)
			assertOutcome(t, outcome, err)
			e := apiError(t, err)
			assert.Equal(t, []any{50 * time.Minute, true, false, 0}, []any{e.RetryAfter, e.Transient, e.MayHaveRun, e.Attempts})
		}
		assert.Len(t, r.Requests(), 1)
		assert.Empty(t, r.clock.waits)
		require.NoError(t, r.read(), "another client is not held")

		r.clock.Advance(49 * time.Minute)
		require.ErrorIs(t, listRooms(t.Context(), client, transport.WithSingleAttempt(nil)), kit.ErrRateLimited)
		require.NoError(t, listRooms(t.Context(), client))
		require.Len(t, r.clock.waits, 1)
		assert.GreaterOrEqual(t, r.clock.waits[0], time.Minute)
	}
}

func TestRetryAfterThatSpeaksOfOneRequestHoldsNoOther(t *testing.T) {
	for want, reply := range map[transport.KeyState]http.HandlerFunc{
		transport.KeySpent:   stub.Reply(429, "", "Retry-After", "3600", "Idempotent-Replayed", "true"),
		transport.KeyRunning: stub.Reply(409, `{"code":"idempotency_in_progress"}`, "Retry-After", "3600"),
		transport.KeyRefused: stub.Reply(422, `{"code":"no"}`, "Retry-After", "3600"),
		transport.KeyUnknown: stub.Reply(202, `{"id":1}`, "Retry-After", "3600"),
	} {
		r := setup(t, reply, created)
		client := r.doolae()
		var state transport.KeyState
		_, _ = client.Messages.Create(t.Context(), note, transport.WithSingleAttempt(&state))
		assert.Equal(t, want, state)
		require.NoError(t, listRooms(t.Context(), client))
		assert.Len(t, r.Requests(), 2)
		assert.Empty(t, r.clock.waits)
	}
}

func TestAbsurdRetryAfterHoldsTheClientForADay(t *testing.T) {
	r := setup(t, stub.Reply(429, "", "Retry-After", "1800000000"), created)
	client := r.doolae()
	assert.Equal(t, 24*time.Hour, apiError(t, listRooms(t.Context(), client)).RetryAfter)
	r.clock.Advance(24 * time.Hour)
	require.NoError(t, listRooms(t.Context(), client))
}

// limiterFunc makes a function a Limiter.
type limiterFunc func()

func (f limiterFunc) Wait(context.Context) error { f(); return nil }

func TestRetryAfterThatComesWhileACallAwaitsTheLimiterHoldsIt(t *testing.T) {
	r := setup(t, stub.Reply(429, "", "Retry-After", "3600"), created)
	var client *doolae.Client
	overtaken := false
	r.cfg.Limiter = limiterFunc(func() {
		if !overtaken {
			overtaken = true
			require.Error(t, listRooms(t.Context(), client))
		}
	})
	client = r.doolae()
	require.ErrorIs(t, listRooms(t.Context(), client), kit.ErrRateLimited)
	assert.Len(t, r.Requests(), 1)
}

func TestCallsThatOneRetryAfterHeldAreSpread(t *testing.T) {
	r := setup(t, created)
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var retries []time.Duration
		began := time.Now()
		client := r.offline(func(req *http.Request) (*http.Response, error) {
			if time.Since(began) == 0 {
				return answering(429, http.Header{"Retry-After": {"1"}})(req)
			}
			mu.Lock()
			defer mu.Unlock()
			retries = append(retries, time.Since(began))
			return answering(200, nil)(req)
		})
		var calls sync.WaitGroup
		for range 400 {
			calls.Go(func() { assert.NoError(t, listRooms(t.Context(), client)) })
		}
		calls.Wait()
		require.Len(t, retries, 400)
		slices.Sort(retries)
		assert.GreaterOrEqual(t, retries[0], time.Second)
		for i := range 300 {
			require.Greater(t, retries[i+100]-retries[i], 250*time.Millisecond, "a quarter of the calls came together")
		}
	})
}

func TestJitterNeverTakesAWaitPastTheCallsTime(t *testing.T) {
	for range 20 {
		r := setup(t, stub.Reply(429, "", "Retry-After", "118"), created)
		require.NoError(t, r.read())
	}
}
