package fake_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oncekit/oncekit/internal/fake"
	"github.com/oncekit/oncekit/internal/fake/faketest"
	"github.com/oncekit/oncekit/kit/kittest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*fake.Server
	faketest.Client
	work *atomic.Int64
}

func setup(t *testing.T, onReply func(*http.Request)) fixture {
	work := new(atomic.Int64)
	server := fake.Start(fake.Vendor{
		APIKeys: []string{"key"},
		Handle:  func(*fake.Call) fake.Reply { return fake.Data(http.StatusOK, work.Add(1)) },
		Failure: fake.NestedFailure,
		OnReply: onReply,
	})
	t.Cleanup(server.Close)
	return fixture{server, faketest.Client{T: t, URL: server.URL(), APIKey: "key"}, work}
}

func TestEachFaultDoesOrSkipsTheWork(t *testing.T) {
	for _, test := range []struct {
		kind   kittest.FaultKind
		status int
		broken bool
		work   int64
	}{
		{kittest.Drop, 0, true, 0},
		{kittest.DropAfterCommit, 0, true, 1},
		{kittest.ServerError, 502, false, 0},
		{kittest.ServerErrorAfterCommit, 502, false, 1},
		{kittest.RateLimit, 429, false, 0},
		{kittest.CutBody, 200, true, 1},
	} {
		f := setup(t, nil)
		f.Inject(kittest.Fault{Kind: test.kind})
		response, err := f.Try(t.Context(), "POST", "/", "")
		assert.Equal(t, test.broken, err != nil, test)
		assert.Equal(t, test.status, response.Status, test)
		assert.Equal(t, test.work, f.work.Load(), test)
		assert.Equal(t, http.StatusOK, f.Do("POST", "/", "").Status, test)
	}
}

func TestCutBodyEndsAConnectionThatWasToBeKept(t *testing.T) {
	f := setup(t, nil)
	f.Inject(kittest.Fault{Kind: kittest.CutBody})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, f.Client.URL, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer key")
	response, err := new(http.Transport).RoundTrip(request)
	require.NoError(t, err)
	_, err = io.ReadAll(response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.NoError(t, response.Body.Close())
}

func TestHangLastsUntilTheClientGivesUp(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	f := setup(t, func(*http.Request) { giveUp() })
	f.Inject(kittest.Fault{Kind: kittest.HangAfterCommit})
	_, err := f.Try(ctx, "POST", "/", "")
	require.ErrorIs(t, err, context.Canceled)
	assert.EqualValues(t, 1, f.work.Load())
}

func TestCloseReleasesAHangingRequest(t *testing.T) {
	f := setup(t, nil)
	f.Inject(kittest.Fault{Kind: kittest.Hang})
	done := make(chan error)
	go func() {
		_, err := f.Try(t.Context(), "POST", "/", "")
		done <- err
	}()
	require.Eventually(t, func() bool { return len(f.Requests()) == 1 }, time.Minute, time.Millisecond)
	f.Close()
	require.Error(t, <-done)
	assert.Zero(t, f.work.Load())
}

func TestFaultsMatchSkipAndRepeatInQueueOrder(t *testing.T) {
	f := setup(t, nil)
	f.Inject(
		kittest.Fault{Kind: kittest.ServerError, Method: "POST", Path: "/a", Skip: 1, Times: 2, Status: 503},
		kittest.Fault{Kind: kittest.RateLimit, Path: "/a/b", Times: -1, RetryAfter: 1500 * time.Millisecond},
	)
	assert.Equal(t, 200, f.Do("GET", "/a", "").Status)
	assert.Equal(t, 200, f.Do("POST", "/b", "").Status)
	for _, want := range []int{200, 503, 503, 429, 429} {
		assert.Equal(t, want, f.Do("POST", "/a/b", "").Status)
	}
	assert.Equal(t, "2", f.Do("GET", "/a/b", "").Header.Get("Retry-After"))
	f.ClearFaults()
	assert.Equal(t, 200, f.Do("POST", "/a/b", "").Status)
}

func TestWrongKeyIsRefusedAndLogged(t *testing.T) {
	f := setup(t, nil)
	f.APIKey = "wrong"
	assert.Equal(t, http.StatusUnauthorized, f.Do("PUT", "/a%2Fb?c=d", "body").Status)
	assert.Zero(t, f.work.Load())
	request := f.Requests()[0]
	assert.Equal(t, []string{"PUT", "/a%2Fb", "d", "body"},
		[]string{request.Method, request.Path, request.Query.Get("c"), string(request.Body)})
}

func TestLogKeepsTheLatestRequests(t *testing.T) {
	f := setup(t, nil)
	for i := range 10_002 {
		f.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), "GET", "/"+strconv.Itoa(i), nil))
	}
	requests := f.Requests()
	require.Len(t, requests, 10_000)
	assert.Equal(t, "/2", requests[0].Path)
}

func TestSleepAdvancesTheClockUnlessCancelled(t *testing.T) {
	clock := kittest.NewClock(faketest.Start)
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, clock.Sleep(ctx, time.Hour))
	cancel()
	require.ErrorIs(t, clock.Sleep(ctx, time.Hour), context.Canceled)
	assert.Equal(t, faketest.Start.Add(time.Hour), clock.Now())
}

func BenchmarkStartAndClose(b *testing.B) {
	for b.Loop() {
		fake.Start(fake.Vendor{}).Close()
	}
}
