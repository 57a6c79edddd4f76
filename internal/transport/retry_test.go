package transport_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
)

func TestOnlyWhatIsSafeToRepeatIsRetried(t *testing.T) {
	failures := map[string]http.HandlerFunc{"drop": stub.Drop, "503": broken, "408": stub.Reply(408, "")}
	safe := map[string]bool{
		"doolae GET": true, "doolae POST": true, "doolae PATCH": true, "doolae DELETE": true,
		"doorloom GET": true, "doorloom PUT": true, "birp GET": true,
	}
	for name, failure := range failures {
		for _, call := range [][2]string{
			{"doolae", "GET"}, {"doolae", "POST"}, {"doolae", "PATCH"}, {"doolae", "DELETE"},
			{"doorloom", "GET"}, {"doorloom", "PUT"}, {"doorloom", "POST"}, {"doorloom", "PATCH"}, {"doorloom", "DELETE"},
			{"birp", "GET"}, {"birp", "PUT"}, {"birp", "POST"}, {"birp", "PATCH"}, {"birp", "DELETE"},
		} {
			vendor, method := call[0], call[1]
			t.Run(vendor+" "+method+" after "+name, func(t *testing.T) {
				r := setup(t, failure, created)
				do := map[string]func(context.Context, string, string, any, any, ...transport.Option) error{
					"doolae": r.doolae().Do, "doorloom": r.doorloom().Do, "birp": r.birp().Do,
				}[vendor]
				err := do(t.Context(), method, "/things", nil, nil)
				if safe[vendor+" "+method] {
					require.NoError(t, err)
					assert.Len(t, r.Requests(), 2)
				} else {
					assertOutcome(t, kit.ErrOutcomeUnknown, err)
					assert.Len(t, r.Requests(), 1)
				}
				assert.Equal(t, vendor == "doolae" && method != "GET", r.Requests()[0].Header.Get("Idempotency-Key") != "")
			})
		}
	}
}

func TestUnkeyedWriteIsRetriedAfterA429(t *testing.T) {
	r := setup(t, limited, created)
	require.NoError(t, r.plainWrite())
	assert.Len(t, r.Requests(), 2)
}

func TestRefusalsAreNotRetried(t *testing.T) {
	for _, status := range []int{400, 401, 403, 404, 409, 422, 501} {
		r := setup(t, stub.Reply(status, `{"code":"no"}`), created)
		err := r.read()
		assert.Equal(t, status, apiError(t, err).Status)
		assert.Equal(t, status == 404, errors.Is(err, kit.ErrNotFound))
		assert.False(t, apiError(t, err).Transient)
		assert.Len(t, r.Requests(), 1)
	}
}

func TestGivingUpKeepsTheLastReply(t *testing.T) {
	r := setup(t, stub.Reply(500, "first"), stub.Reply(503, `{"code":"down","message":"try later"}`, "X-Request-Id", "r9"))
	var response doolae.Response
	err := r.keyedWrite(doolae.WithResponse(&response))

	e := apiError(t, err)
	require.EqualError(t, err, "POST /v1/notifications: 503 down try later (8 attempts); outcome unknown: resume with the error's Key")
	assert.Equal(t, []string{"down", "try later", "r9"}, []string{e.Code, e.Message, e.Header.Get("X-Request-Id")})
	assert.JSONEq(t, `{"code":"down","message":"try later"}`, string(e.Body))
	assert.Equal(t, doolae.Response{Status: 503, Header: e.Header, Body: e.Body, Attempts: 8, Key: e.Key}, response)
	assert.Len(t, r.Requests(), 8)
	assert.True(t, apiError(t, err).Transient)
}

func TestBackoffDoublesWithJitterUpToMaxWait(t *testing.T) {
	r := setup(t, broken)
	r.cfg.Retry = doolae.RetryPolicy{MaxAttempts: 7, MinWait: time.Second, MaxWait: 8 * time.Second}
	require.Error(t, r.read())
	require.Len(t, r.clock.waits, 6)
	for i, most := range []time.Duration{1, 2, 4, 8, 8, 8} {
		assert.LessOrEqual(t, r.clock.waits[i], most*time.Second)
		assert.GreaterOrEqual(t, r.clock.waits[i], most*time.Second/2)
	}
	assert.NotEqual(t, r.clock.waits[4], r.clock.waits[5])
}

func TestRetryAfterIsObeyedOnAnyRetriedStatus(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, "1.5": 1500 * time.Millisecond,
		start.Add(45 * time.Second).Format(http.TimeFormat): 45 * time.Second,
	} {
		for _, status := range []int{429, 500, 502, 503} {
			r := setup(t, stub.Reply(status, "", "Retry-After", text), created)
			require.NoError(t, r.keyedWrite())
			require.Len(t, r.clock.waits, 1)
			assert.GreaterOrEqual(t, r.clock.waits[0], want)
			assert.LessOrEqual(t, r.clock.waits[0], want+max(want/2, 2*time.Second))
		}
	}
}

func TestUnusableRetryAfterLeavesTheBackoff(t *testing.T) {
	for _, text := range []string{"0", "-5", "soon", "NaN", start.Add(-time.Hour).Format(http.TimeFormat)} {
		r := setup(t, stub.Reply(429, "", "Retry-After", text), created)
		require.NoError(t, r.keyedWrite())
		require.Len(t, r.clock.waits, 1)
		assert.InDelta(t, 150*time.Millisecond, r.clock.waits[0], float64(50*time.Millisecond), text)
	}
}

func TestWaitPastTheBudgetReturnsTheAPIErrorAtOnce(t *testing.T) {
	for _, text := range []string{"121", "9223372037", "99999999999999999999999", "1e999", "Fri, 31 Dec 9999 23:59:59 GMT"} {
		r := setup(t, stub.Reply(429, "", "Retry-After", text), created)
		err := r.keyedWrite()
		require.ErrorIs(t, err, kit.ErrRateLimited, text)
		assertOutcome(t, kit.ErrNoWork, err)
		assert.Empty(t, r.clock.waits)
	}
}

func TestWaitPastTheContextReturnsTheAPIErrorAtOnce(t *testing.T) {
	r := setup(t, stub.Reply(429, "", "Retry-After", "7200"), created)
	r.cfg.Retry.Timeout = 24 * time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	require.ErrorIs(t, r.doolae().Do(ctx, "GET", "/v1/rooms", nil, nil), kit.ErrRateLimited)
	assert.Empty(t, r.clock.waits)
}

// offline makes r use the real clock and answer in memory, for a synctest bubble.
func (r *rig) offline(answer stub.RoundTripper) *doolae.Client {
	r.cfg.Clock, r.cfg.HTTPClient = nil, &http.Client{Transport: answer}
	return r.doolae()
}

func answering(status int, header http.Header) stub.RoundTripper {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: header}, nil
	}
}

func TestCancellingAWaitKeepsTheAPIErrorAndTheKey(t *testing.T) {
	client := setup(t, created).offline(answering(503, http.Header{"Retry-After": {"60"}}))
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		began := time.Now()
		_, err := client.Messages.Create(ctx, note)
		require.ErrorIs(t, err, context.Canceled)
		assertOutcome(t, kit.ErrOutcomeUnknown, err)
		assert.Equal(t, 503, apiError(t, err).Status)
		assert.NotEmpty(t, apiError(t, err).Key)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestSilentServerMeetsBothDefaultTimeLimits(t *testing.T) {
	var spent []time.Duration
	client := setup(t, created).offline(func(req *http.Request) (*http.Response, error) {
		began := time.Now()
		<-req.Context().Done()
		spent = append(spent, time.Since(began))
		return nil, req.Context().Err()
	})
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, err := client.Messages.Create(t.Context(), note)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assertOutcome(t, kit.ErrOutcomeUnknown, err)
		require.Len(t, spent, 4)
		assert.Equal(t, 30*time.Second, spent[0])
		assert.Equal(t, 2*time.Minute, time.Since(began))
	})
}

func TestRateLimiterPacesEveryAttempt(t *testing.T) {
	r := setup(t, created)
	r.cfg.Limiter, r.cfg.Retry.MaxAttempts = rate.NewLimiter(rate.Every(10*time.Second), 1), 4
	client := r.offline(answering(503, nil))
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		assert.Equal(t, 4, apiError(t, client.Do(t.Context(), "GET", "/v1/rooms", nil, nil)).Attempts)
		assert.InDelta(t, 30, time.Since(began).Seconds(), 0.001)
	})
}

func TestLimiterThatCannotGiveATurnSendsNothing(t *testing.T) {
	r := setup(t, created)
	r.cfg.Limiter = rate.NewLimiter(rate.Every(time.Hour), 1)
	require.NoError(t, r.keyedWrite())
	assertOutcome(t, kit.ErrNoWork, r.keyedWrite())
	assert.Len(t, r.Requests(), 1)
}
