package doolae_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

func TestFailedAttemptIsRepeatedWithTheSameKeyAndBytes(t *testing.T) {
	for kind, committed := range map[doolaetest.FaultKind]bool{
		doolaetest.DropAfterCommit: true, doolaetest.ServerErrorAfterCommit: true, doolaetest.CutBody: true,
		doolaetest.Drop: false, doolaetest.ServerError: false, doolaetest.RateLimit: false,
	} {
		r := setup(t, doolaetest.Fault{Kind: kind, Times: 2})
		var response doolae.Response
		require.NoError(t, r.notify(doolae.WithResponse(&response)))
		assert.Equal(t, 1, r.notifications())
		assert.Equal(t, slices.Repeat([]string{response.Key}, 3), r.keys())
		assert.Equal(t, []int{201, 3}, []int{response.Status, response.Attempts})
		assert.Equal(t, committed, response.Replayed)
		for _, request := range r.server.Requests() {
			assert.Equal(t, r.server.Requests()[0].Body, request.Body)
		}
	}
}

func TestAttemptThatTimesOutIsRepeated(t *testing.T) {
	r := setup(t, doolaetest.Fault{Kind: doolaetest.HangAfterCommit})
	r.with(doolae.Config{Retry: doolae.RetryPolicy{AttemptTimeout: 200 * time.Millisecond, MaxAttempts: 500, Timeout: time.Hour}})
	var response doolae.Response
	require.NoError(t, r.notify(doolae.WithResponse(&response)))
	assert.True(t, response.Replayed)
	assert.Equal(t, 1, r.notifications())
}

var inProgress = stub.Reply(409, `{"error":{"code":"idempotency_in_progress"}}`)

func TestInProgressFor61SecondsEndsInSuccess(t *testing.T) {
	server := stub.Serve(t, append(slices.Repeat([]http.HandlerFunc{inProgress}, 61), stub.Reply(201, `{"id":"n_1"}`))...)
	r := setup(t).with(doolae.Config{BaseURL: server.URL})
	require.NoError(t, r.notify())
	assert.Equal(t, 61*time.Second, r.clock.Now().Sub(firstOfOctober))
}

func TestStalledRequestIsTakenOverUnderItsKey(t *testing.T) {
	r := setup(t, doolaetest.Fault{Kind: doolaetest.Stall})
	require.NoError(t, r.notify())
	assert.Equal(t, 1, r.notifications())
	assert.Len(t, slices.Compact(r.keys()), 1)
}

func TestInProgressPastTheBudgetLeavesTheOutcomeUnknown(t *testing.T) {
	err := setup(t).with(doolae.Config{BaseURL: stub.Serve(t, inProgress).URL}).notify()
	require.ErrorIs(t, err, doolae.ErrInProgress)
	require.ErrorIs(t, err, doolae.ErrOutcomeUnknown)
	assert.Equal(t, 120, failure(t, err).Attempts)
}

func TestResumingAfterRetriesRunOutCreatesNoSecondRecord(t *testing.T) {
	r := setup(t, doolaetest.Fault{Kind: doolaetest.DropAfterCommit, Times: 8})
	err := r.notify()
	require.ErrorIs(t, err, doolae.ErrOutcomeUnknown)
	require.NoError(t, r.notify(doolae.WithKey(failure(t, err).Key)))
	assert.Equal(t, 1, r.notifications())
}

func TestResumingAfterTheContextEndsMidWriteCreatesNoSecondRecord(t *testing.T) {
	r := setup(t, doolaetest.Fault{Kind: doolaetest.HangAfterCommit})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.onReply = cancel
	_, err := r.Notifications.Create(ctx, rentNotice)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, doolae.ErrOutcomeUnknown)
	require.Equal(t, 1, r.notifications())
	require.NoError(t, r.notify(doolae.WithKey(failure(t, err).Key)))
	assert.Equal(t, 1, r.notifications())
}

func TestStored429MovesToASuccessorKeyAndARerunWalksTheSameChain(t *testing.T) {
	stored := doolaetest.Fault{Kind: doolaetest.StoredRateLimit, RetryAfter: 5 * time.Second}
	r := setup(t, stored, doolaetest.Fault{}, stored)
	// A rerun after an upgrade relies on these very keys.
	const first, second, third = "job-1", "95150d02-bc1f-538b-9176-9cbaedc5223e", "ea440fe9-e6c6-5311-9f38-d9ae35dba8e3"
	require.NoError(t, r.notify(doolae.WithKey(first)))
	assert.Equal(t, []string{first, first, second, second, third}, r.keys())

	var response doolae.Response
	r.with(doolae.Config{Retry: doolae.RetryPolicy{MaxAttempts: 1}})
	require.NoError(t, r.notify(doolae.WithKey(first), doolae.WithResponse(&response)))
	assert.Equal(t, []string{first, second, third}, r.keys()[5:])
	assert.Equal(t, third, response.Key)
	assert.True(t, response.Replayed)
	assert.Equal(t, 1, r.notifications())
	assert.WithinRange(t, r.clock.Now(), firstOfOctober.Add(10*time.Second), firstOfOctober.Add(15*time.Second), "only the two fresh 429s are waited for")
}

func TestChainOfStored429sHasACap(t *testing.T) {
	server := stub.Serve(t, stub.Reply(429, "{}", "Idempotent-Replayed", "true"))
	r := setup(t).with(doolae.Config{BaseURL: server.URL})
	err := r.notify()
	require.ErrorIs(t, err, doolae.ErrRateLimited)
	require.ErrorIs(t, err, doolae.ErrNoWork)
	assert.Len(t, server.Requests(), 257)
	assert.Equal(t, firstOfOctober, r.clock.Now())
	// An earlier run may have gone further.
	require.ErrorIs(t, r.notify(doolae.WithKey("job-1")), doolae.ErrOutcomeUnknown)
}

func TestFailedWriteSaysOnlyWhatIsKnown(t *testing.T) {
	refusal := func(status int, code string, header ...string) http.HandlerFunc {
		return stub.Reply(status, `{"error":{"code":"`+code+`"}}`, header...)
	}
	const noWork, unknown, neither = "no work", "unknown", "neither"
	for name, c := range map[string]struct {
		reply                    http.HandlerFunc
		fresh, afterLoss, ownKey string
	}{
		"400":             {refusal(400, "bad"), noWork, noWork, noWork},
		"invalid key":     {refusal(400, "invalid_idempotency_key"), noWork, noWork, noWork},
		"natural key":     {refusal(409, "resource_exists"), noWork, noWork, noWork},
		"replayed 403":    {refusal(403, "no", "Idempotent-Replayed", "true"), noWork, noWork, noWork},
		"401":             {refusal(401, "no"), noWork, unknown, neither},
		"403":             {refusal(403, "no"), noWork, unknown, neither},
		"a proxy's 404":   {stub.Reply(404, "<html>"), noWork, unknown, neither},
		"key reused":      {refusal(422, "idempotency_key_reused"), neither, unknown, neither},
		"fresh 429":       {refusal(429, "slow"), noWork, unknown, unknown},
		"500 with a code": {refusal(500, "resource_exists"), unknown, unknown, unknown},
	} {
		outcome := func(opt doolae.CallOption, replies ...http.HandlerFunc) string {
			err := setup(t).with(doolae.Config{BaseURL: stub.Serve(t, replies...).URL}).notify(opt)
			require.Error(t, err)
			return map[[2]bool]string{{true, false}: noWork, {false, true}: unknown, {}: neither}[[2]bool{
				errors.Is(err, doolae.ErrNoWork), errors.Is(err, doolae.ErrOutcomeUnknown),
			}]
		}
		assert.Equal(t, c.fresh, outcome(nil, c.reply), name)
		assert.Equal(t, c.afterLoss, outcome(nil, stub.Drop, c.reply), name+" after a lost reply")
		assert.Equal(t, c.ownKey, outcome(doolae.WithKey("job-1"), c.reply), name+" under the caller's key")
	}
}

func TestRefusalIsReplayedUnderItsKeyAndANewKeyIsSafe(t *testing.T) {
	r, key := setup(t), doolae.WithKey("job-1")
	r.server.RefuseRoom("room_1")
	assert.False(t, failure(t, r.notify(key)).Replayed)
	r.server.AcceptRoom("room_1")

	err := r.notify(key)
	assert.True(t, failure(t, err).Replayed)
	require.ErrorIs(t, err, doolae.ErrNotFound)
	require.ErrorIs(t, err, doolae.ErrNoWork)
	require.ErrorIs(t, errorOf(r.Notifications.Create(t.Context(), nil, key)), doolae.ErrKeyReused)
	require.NoError(t, r.notify())
	assert.Len(t, r.keys(), 4)
	assert.Equal(t, 1, r.notifications())
}

func TestEachRefusalCodeHasItsOwnErrorAndNoRetry(t *testing.T) {
	codes := map[string]error{
		"idempotency_key_reused": doolae.ErrKeyReused, "invalid_idempotency_key": doolae.ErrInvalidKey,
		"resource_exists": doolae.ErrResourceExists, "room_occupied": doolae.ErrRoomOccupied, "room_number_taken": doolae.ErrRoomNumberTaken,
	}
	for code := range codes {
		status := cmp.Or(map[string]int{"idempotency_key_reused": 422, "invalid_idempotency_key": 400}[code], 409)
		server := stub.Serve(t, stub.Reply(status, `{"error":{"code":"`+code+`"}}`))
		err := setup(t).with(doolae.Config{BaseURL: server.URL}).notify()
		for other, sentinel := range codes {
			assert.Equal(t, other == code, errors.Is(err, sentinel), "%s as %s", code, other)
		}
		assert.Equal(t, status == 409, errors.Is(err, doolae.ErrExists))
		assert.Equal(t, code, failure(t, err).Code)
		assert.Len(t, server.Requests(), 1)
	}
}

func TestRerunUnderFreshKeysMeetsTheNaturalKeys(t *testing.T) {
	r, ctx := setup(t), t.Context()
	for name, create := range map[string]func() (doolae.Object, error){
		"reading": func() (doolae.Object, error) {
			return r.MeterReadings.Create(ctx, doolae.MeterReadingParams(octoberBill))
		},
		"bill":   func() (doolae.Object, error) { return r.Bills.Create(ctx, octoberBill) },
		"tenant": func() (doolae.Object, error) { return r.Tenants.Create(ctx, "room_1", nil) },
		"room":   func() (doolae.Object, error) { return r.Rooms.Create(ctx, "prop_1", map[string]string{"number": "1"}) },
	} {
		first, err := create()
		require.NoError(t, err)
		var exists *doolae.ExistsError
		require.ErrorAs(t, errorOf(create()), &exists)
		assert.Equal(t, map[string]string{"reading": first.ID}[name], exists.ExistingID)
	}
}

func TestBadKeyIsRefusedBeforeSending(t *testing.T) {
	r := setup(t)
	for _, key := range []string{strings.Repeat("k", 256), "a\nb", "กุญแจ", " k", "k ", "", doolae.KeyFor(), doolae.KeyFor("a", "")} {
		err := r.notify(doolae.WithKey(key))
		require.ErrorIs(t, err, doolae.ErrInvalidKey)
		require.ErrorIs(t, err, doolae.ErrInvalidRequest)
	}
	assert.Empty(t, r.keys())
	longest := strings.Repeat("k ", 127) + "~"
	require.NoError(t, r.notify(doolae.WithKey(longest)))
	assert.Equal(t, []string{longest}, r.keys())
}

// A rerun after an upgrade relies on these very keys.
func TestKeyForNeverChanges(t *testing.T) {
	assert.Equal(t, "65d23aa4-e742-5756-9b81-a36edc873202", doolae.KeyFor("bill-notice", "room_1", "2026-10"))
	assert.Equal(t, "3b700c6a-f179-5776-afcb-fa3ca23df676", doolae.KeyFor("ab", "c"))
	assert.Equal(t, "504de31a-bc26-58fb-bb4f-5f9ee24d71dc", doolae.KeyFor("a", "bc"))
	assert.Equal(t, "5b66d12b-8449-53ae-ab67-a92bac94cff3", doolae.KeyFor("ห้อง"))
}

func TestKeyProtectsARerunFor24Hours(t *testing.T) {
	r, key := setup(t), doolae.WithKey(doolae.KeyFor("notice", "room_1"))
	for i, wait := range []time.Duration{0, 24*time.Hour - time.Second, time.Second} {
		r.clock.Advance(wait)
		require.NoError(t, r.notify(key))
		assert.Equal(t, max(i, 1), r.notifications())
	}
}

func TestMayHaveRunSpeaksOfThisCallAlone(t *testing.T) {
	for kind, want := range map[doolaetest.FaultKind]bool{doolaetest.RateLimit: false, doolaetest.ServerError: true} {
		r := setup(t)
		r.server.Inject(doolaetest.Fault{Kind: kind, Times: -1})
		err := r.notify(doolae.WithKey("job-1"))
		require.ErrorIs(t, err, doolae.ErrOutcomeUnknown)
		assert.Equal(t, want, failure(t, err).MayHaveRun)
	}
}
