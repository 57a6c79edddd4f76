package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/internal/timing"
)

func TestDOOLAEOperationRunsAtMostOnceAndAsReported(t *testing.T) {
	all := rapid.Custom(drawOperation)
	expected := []string{
		"calls that succeeded", "calls with an unknown outcome", "calls that did no work", "calls cancelled",
		"calls answered by a replay", "calls that moved to a successor key", "unknown outcomes that had run",
	}
	check(t, size{quick: 300, long: 10_000}, expected, func(t *rapid.T, seen *tally) {
		playOperation(newStage(t, seen), all.Draw(t, "operation"))
	})
}

func playOperation(s *stage, op operation) {
	timing.SeedJitter(op.Jitter)
	j := newJob(s, op)
	for _, c := range op.Calls {
		j.call(c)
	}
	if op.Persists {
		// The first may meet a stored refusal, which frees the second to use a new key.
		j.call(call{})
		j.call(call{})
		require.NotEmpty(s.t, j.created, "it did not succeed although the faults had ended")
	}
}

// operation is one write that a caller wants done, and its calls for it. They
// span less than the 24 hours for which a key protects.
type operation struct {
	Collection doolaetest.Collection
	// OwnKey uses KeyFor, and calls again even after a success, as a job that crashed would.
	OwnKey bool
	Calls  []call
	// Persists goes on calling once the faults have ended.
	Persists bool
	// Jitter seeds that of the waits.
	Jitter uint64
}

func (op operation) GoString() string { return describe(op) }

type call struct {
	AfterSeconds int
	Faults       []requestFault
	// Refused has DOOLAE refuse the room during this call.
	Refused bool
	// MaxAttempts and BudgetSeconds are the retry policy. Zero is the default.
	MaxAttempts, BudgetSeconds int
	// CancelAt counts the moments before each request and before each reply. Zero is never.
	CancelAt int
	// Forgets loses the last error's Key, which only a caller with its own key can afford.
	Forgets bool
}

type requestFault struct {
	Kind                      doolaetest.FaultKind
	Status, RetryAfterSeconds int
}

func drawOperation(t *rapid.T) operation {
	fault := rapid.Custom(func(t *rapid.T) requestFault {
		return requestFault{
			oneOf(t, doolaetest.DropAfterCommit, doolaetest.StoredRateLimit, doolaetest.RateLimit, doolaetest.Stall, doolaetest.Drop,
				doolaetest.ServerErrorAfterCommit, doolaetest.ServerError, doolaetest.CutBody, doolaetest.HangAfterCommit, doolaetest.Hang, 0),
			oneOf(t, 502, 500, 503, 504), oneOf(t, 0, 1, 30, 600),
		}
	})
	calls := rapid.Custom(func(t *rapid.T) call {
		return call{
			AfterSeconds: oneOf(t, 0, 1, 59, 61, 3600), Faults: rapid.SliceOfN(fault, 0, 6).Draw(t, ""),
			Refused: oneOf(t, false, false, false, false, true), MaxAttempts: oneOf(t, 1, 0, 2, 3), BudgetSeconds: oneOf(t, 0, 0, 1, 30),
			CancelAt: oneOf(t, 0, 0, 0, 0, 2, 1, 3, 4, 5, 6), Forgets: coin(t),
		}
	})
	return operation{
		oneOf(t, doolaetest.Notifications, doolaetest.Messages, doolaetest.Bills), coin(t),
		rapid.SliceOfN(calls, 1, 6).Draw(t, ""), coin(t), rapid.Uint64().Draw(t, ""),
	}
}

// job is a caller that does what the errors say is safe.
type job struct {
	*stage
	op     operation
	server *doolaetest.Server
	// cancellation is that of the call under way.
	cancellation atomic.Pointer[countdown]
	// try counts the ErrNoWork so far. It is in the body, so that a record shows which try made it.
	try int
	// resume is the Key of the last error, and created the id that was reported.
	resume, created string
}

// countdown cancels a call at one of its moments. As a Limiter it sees those before a request.
type countdown struct {
	left   atomic.Int64
	cancel func()
}

func (c *countdown) tick() {
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
}

func (c *countdown) Wait(context.Context) error {
	c.tick()
	return nil
}

const room = "room_1"

func newJob(s *stage, op operation) *job {
	j := &job{stage: s, op: op}
	j.server = doolaetest.NewServer(doolaetest.Config{Clock: s.clock, OnReply: func(*http.Request) { j.cancellation.Load().tick() }})
	s.t.Cleanup(j.server.Close)
	return j
}

func (j *job) call(c call) {
	if j.created != "" && !j.op.OwnKey {
		return
	}
	j.prepare(c)
	var response doolae.Response
	opts, key := []doolae.CallOption{doolae.WithResponse(&response)}, j.resume
	if j.op.OwnKey && (key == "" || c.Forgets) {
		key = doolae.KeyFor("notice", room, strconv.Itoa(j.try))
	}
	if key != "" {
		opts = append(opts, doolae.WithKey(key))
	}
	object, err := j.send(c, opts)

	for what, happened := range map[string]bool{
		"calls that succeeded":                err == nil,
		"calls with an unknown outcome":       errors.Is(err, doolae.ErrOutcomeUnknown),
		"calls that did no work":              errors.Is(err, doolae.ErrNoWork),
		"calls cancelled":                     errors.Is(err, context.Canceled),
		"calls answered by a replay":          response.Replayed,
		"calls that moved to a successor key": key != "" && response.Key != key,
		"unknown outcomes that had run":       errors.Is(err, doolae.ErrOutcomeUnknown) && len(j.records()) > 0,
	} {
		if happened {
			j.seen.add(what)
		}
	}
	j.record(err == nil, errors.Is(err, doolae.ErrNoWork), errors.Is(err, context.Canceled), response.Replayed, len(j.server.Requests()), len(j.records()))
	j.conclude(object, err)
	j.verify()
}

func (j *job) prepare(c call) {
	j.clock.Advance(time.Duration(c.AfterSeconds) * time.Second)
	j.server.ClearFaults()
	for _, f := range c.Faults {
		j.server.Inject(doolaetest.Fault{Kind: f.Kind, Status: f.Status, RetryAfter: time.Duration(f.RetryAfterSeconds) * time.Second})
	}
	if j.server.AcceptRoom(room); c.Refused {
		j.server.RefuseRoom(room)
	}
}

func (j *job) send(c call, opts []doolae.CallOption) (doolae.Object, error) {
	ctx, cancel := context.WithCancel(j.t.Context())
	defer cancel()
	moments := &countdown{cancel: cancel}
	moments.left.Store(int64(c.CancelAt))
	j.cancellation.Store(moments)

	policy := doolae.RetryPolicy{MaxAttempts: c.MaxAttempts, Timeout: time.Duration(c.BudgetSeconds) * time.Second}
	client, err := doolae.NewClient(doolae.Config{
		APIKey: j.server.APIKey, BaseURL: j.server.URL, HTTPClient: &http.Client{Transport: direct{j.server}},
		Clock: j.clock, Retry: policy, Limiter: moments,
	})
	require.NoError(j.t, err)

	fields := map[string]string{"try": strconv.Itoa(j.try)}
	if j.op.Collection == doolaetest.Bills {
		return client.Bills.Create(ctx, doolae.BillParams{RoomID: room, Month: doolae.MonthOf(epoch), Extra: fields}, opts...)
	}
	if fields["room_id"] = room; j.op.Collection == doolaetest.Messages {
		return client.Messages.Create(ctx, fields, opts...)
	}
	return client.Notifications.Create(ctx, fields, opts...)
}

func (j *job) conclude(object doolae.Object, err error) {
	if err == nil {
		j.created = object.ID
		require.NotEmpty(j.t, j.created)
		return
	}
	failure, ok := errors.AsType[*doolae.Error](err)
	require.True(j.t, ok, "not an *Error: %v", err)
	noWork := errors.Is(err, doolae.ErrNoWork)
	require.NotEqual(j.t, noWork, errors.Is(err, doolae.ErrOutcomeUnknown), "it must say one of the two: %v", err)
	if noWork {
		j.try, j.resume = j.try+1, ""
	} else {
		j.resume = failure.Key
		require.NotEmpty(j.t, j.resume, "no key to resume with: %v", err)
	}
}

func (j *job) records() []doolaetest.Record { return j.server.Records(j.op.Collection) }

func (j *job) verify() {
	records := j.records()
	require.LessOrEqual(j.t, len(records), 1, "it ran more than once")
	if j.created != "" {
		require.Len(j.t, records, 1, "it reported success and did not run")
		require.Equal(j.t, records[0].ID, j.created)
	}
	for _, record := range records {
		var fields struct{ Try string }
		require.NoError(j.t, json.Unmarshal(record.JSON, &fields))
		require.Equal(j.t, strconv.Itoa(j.try), fields.Try, "it ran although it reported that no work was done")
	}
}
