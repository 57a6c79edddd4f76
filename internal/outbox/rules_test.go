package outbox

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/kit"
)

const (
	hour = int64(time.Hour / time.Microsecond)
	now  = 1000 * hour
)

var (
	testRules = rules{opts: &kit.OutboxOptions{MinWait: time.Second, MaxWait: time.Minute}, now: now}
	errFailed = errors.New("failed")
)

func TestFailedAttemptsAreJudgedByWhatTheyProve(t *testing.T) {
	for name, c := range map[string]struct {
		err  kit.Error
		key  transport.KeyState
		want Verdict
	}{
		"no connection":              {kit.Error{}, transport.KeyUnknown, Outage},
		"502":                        {kit.Error{Status: 502, MayHaveRun: true}, transport.KeyUnknown, Outage},
		"unreadable 201":             {kit.Error{Status: 201, MayHaveRun: true}, transport.KeyUnknown, Outage},
		"403":                        {kit.Error{Status: 403}, transport.KeyUnknown, Outage},
		"429":                        {kit.Error{Status: 429}, transport.KeyUnknown, Outage},
		"stored 429":                 {kit.Error{Status: 429, Replayed: true}, transport.KeySpent, Spent},
		"stored 403":                 {kit.Error{Status: 403, Replayed: true}, transport.KeyRefused, Spent},
		"stored 429 that may work":   {kit.Error{Status: 429, Replayed: true, MayHaveRun: true}, transport.KeyUnknown, Unknowable},
		"stored 429 that is cut off": {kit.Error{Status: 429, Replayed: true, MayHaveRun: true, Transient: true}, transport.KeyUnknown, Outage},
		"in progress":                {kit.Error{Status: 409, MayHaveRun: true}, transport.KeyRunning, Unsettled},
		"key reused":                 {kit.Error{Status: 422}, transport.KeyTaken, Unknowable},
		"404":                        {kit.Error{Status: 404, Code: "not_found"}, transport.KeyRefused, Refused},
		"404 with no code":           {kit.Error{Status: 404, Message: "no route"}, transport.KeyUnknown, Outage},
		"422 with only a message":    {kit.Error{Status: 422, Message: "invalid"}, transport.KeyUnknown, Refused},
		"404 whose body is cut off":  {kit.Error{Status: 404, MayHaveRun: true}, transport.KeyUnknown, Outage},
	} {
		assert.Equal(t, c.want, judge(&c.err, c.key), name)
	}
}

func TestIntentIsTakenBackOnlyOnProofThatNothingRan(t *testing.T) {
	for name, c := range map[string]struct {
		before int64
		answer Answer
		want   int64
	}{
		"refused connection":         {0, Answer{Verdict: Outage}, 0},
		"the same after a lost one":  {now - hour, Answer{Verdict: Outage}, now - hour},
		"lost reply":                 {0, Answer{Verdict: Outage, MayHaveRun: true}, now},
		"spent key":                  {now - hour, Answer{Verdict: Spent}, 0},
		"spent in its second life":   {now - 30*hour, Answer{Verdict: Spent}, now - 30*hour},
		"claimed, and never started": {0, Answer{}, 0},
	} {
		c.answer.Err = errFailed
		w := store.Write{Progress: store.Progress{SentAt: c.before}}
		assert.Equal(t, c.want, testRules.afterTry(&w, now, &c.answer).SentAt, name)
	}
}

func TestKeyIsNotTrustedAfterTheClockWasSetFarBack(t *testing.T) {
	for sentAt, want := range map[int64]bool{0: false, now - 22*hour: false, now - 23*hour: true, now + hour/2: false, now + 2*hour: true} {
		assert.Equal(t, want, testRules.keyExpired(&store.Write{Progress: store.Progress{SentAt: sentAt}}), sentAt)
	}
}

func TestEndlessSpentKeysDoNotSpin(t *testing.T) {
	var w store.Write
	for range spentInARow {
		require.Zero(t, w.Due)
		w.Progress = testRules.afterTry(&w, now, &Answer{Verdict: Spent}).Progress
	}
	require.Greater(t, w.Due, now)
}

func TestOnlyAProbeThatWasAnsweredClosesTheBreaker(t *testing.T) {
	open := store.Breaker{Failures: 3, Exposed: 5, Reason: "502"}
	sent := Answer{Verdict: Sent, Reply: Reply{Status: http.StatusCreated}}
	assert.Zero(t, testRules.afterProbe(open, &tried{claim: &claim{probe: true}, answer: sent}))
	assert.Equal(t, open, testRules.afterProbe(open, &tried{claim: &claim{}, answer: sent}))
	assert.Equal(t, open, testRules.afterProbe(open, &tried{claim: &claim{probe: true}, answer: Answer{Verdict: Unknowable}}))
}

func TestProbesBackOffWithJitter(t *testing.T) {
	failed := &tried{claim: &claim{probe: true}, answer: Answer{Verdict: Outage, Err: errFailed}}
	b := testRules.afterProbe(store.Breaker{}, failed)
	require.Zero(t, b.RetryAt, "the first goes at once")
	waits := map[int64]bool{}
	for range 20 {
		b.RetryAt = 0
		b = testRules.afterProbe(b, failed)
		waits[b.RetryAt-now] = true
	}
	require.InDelta(t, 45e6, b.RetryAt-now, 15e6)
	require.Greater(t, len(waits), 15)
}

// fakeSender has no key, and blocks until its context ends.
type fakeSender struct{}

func (fakeSender) Protection(*store.Request) Protection { return Protection{Lasting: true} }

func (fakeSender) Send(ctx context.Context, _ Try) Answer {
	<-ctx.Done()
	return Answer{Verdict: Outage, Err: ctx.Err()}
}

func testShift() *shift {
	o := &Outbox{cfg: Config{Options: kit.OutboxOptions{Concurrency: 8}}, log: slog.New(slog.DiscardHandler), accounts: map[string]*account{}}
	return (&pass{Outbox: o}).newShift(1, o.put("a", fakeSender{}))
}

func TestNothingStartsAndNoUnkeyedRequestGoesOnPastTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := testShift(), time.Now()
		s.term.extend(began)
		s.claimed = []*claim{{}}
		s.startSends(t.Context())
		s.handle(<-s.events)
		require.Equal(t, lease.Length, time.Since(began))
		require.Equal(t, Unsettled, s.tried[0].answer.Verdict, "it is no outage of the vendor's")

		s.claimed = []*claim{{}}
		s.startSends(t.Context())
		require.Empty(t, s.underWay)
	})
}

func TestOnlyAProbeStartsInAnOutage(t *testing.T) {
	s := testShift()
	s.outage, s.claimed = true, []*claim{{}, {probe: true}}
	s.startSends(t.Context())
	require.Len(t, s.tried, 1)
	require.Equal(t, NotStarted, s.tried[0].answer.Verdict)
	require.True(t, s.claimed[0].probe)
}

func TestReplicasTakeTheirTimeFromTheDatabase(t *testing.T) {
	var o Outbox
	ahead := time.Now().UnixMicro() + 5*hour
	o.setClock(ahead)
	require.InDelta(t, ahead, o.now(), 60e6)
}
