package doolae_test

import (
	"encoding/json"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

// wireClient returns a client of a server that answers with the status and body of reply.
func wireClient(t *testing.T, w doolae.Wire, reply func(*http.Request) (int, string)) *doolae.Client {
	t.Helper()
	server := stub.Answering(t, reply)
	return wireClientAt(t, w, server.URL, server.Client())
}

func wireClientAt(t *testing.T, w doolae.Wire, url string, client *http.Client) *doolae.Client {
	t.Helper()
	c, err := doolae.NewClient(doolae.Config{
		APIKey: "wire-key", BaseURL: url, HTTPClient: client, Clock: doolaetest.NewClock(time.Now()), Wire: w,
	})
	require.NoError(t, err)
	return c
}

func wireAlways(status int, body string) func(*http.Request) (int, string) {
	return func(*http.Request) (int, string) { return status, body }
}

func wireReading(t *testing.T, c *doolae.Client, opts ...doolae.CallOption) (doolae.Object, error) {
	t.Helper()
	month, err := doolae.ParseMonth("2026-10")
	require.NoError(t, err)
	return c.MeterReadings.Create(t.Context(), doolae.MeterReadingParams{RoomID: "room_1", Month: month}, opts...)
}

// wireProblem reads failures of the form {"problem": {"kind", "conflicts_with"}}.
var wireProblem = doolae.Wire{Failure: func(body []byte) doolae.Failure {
	var reply struct {
		Problem struct {
			Kind string `json:"kind"`
			With string `json:"conflicts_with"`
		} `json:"problem"`
	}
	_ = json.Unmarshal(body, &reply)
	return doolae.Failure{Code: reply.Problem.Kind, ExistingID: reply.Problem.With}
}}

func TestWireObjectIsBareOrUnderData(t *testing.T) {
	for _, body := range []string{`{"id":"mr_1"}`, `{"data":{"id":"mr_1"}}`, `{"id":"mr_1","data":{"id":"mr_1"}}`} {
		got, err := wireReading(t, wireClient(t, doolae.Wire{}, wireAlways(201, body)))
		require.NoError(t, err)
		assert.Equal(t, doolae.Object{ID: "mr_1", Raw: []byte(`{"id":"mr_1"}`)}, got)
	}
}

func TestWireObjectMayEchoTheCallersOwnData(t *testing.T) {
	for _, wrapped := range []bool{false, true} {
		server := doolaetest.NewServer(doolaetest.Config{APIKey: "wire-key", Wrapped: wrapped})
		t.Cleanup(server.Close)
		client := wireClientAt(t, doolae.Wire{}, server.URL, nil)
		for i, notice := range []string{`{"data":{"id":"order_7"}}`, `{"data":{"id":7}}`, `{"data":{"id":[7]}}`, `{"data":"text"}`} {
			got, err := client.Notifications.Create(t.Context(), json.RawMessage(notice))
			require.NoError(t, err, notice)
			assert.Equal(t, server.Records(doolaetest.Notifications)[i].ID, got.ID, notice)
		}
	}
}

func TestWireObjectOfAnotherFormIsAnErrorThatNamesTheOverride(t *testing.T) {
	for _, body := range []string{
		`{"reading":{"id":"mr_1"}}`, `{"uuid":"mr_1"}`, `{"data":[{"id":"mr_1"}]}`, `{"id":null}`, `[]`, ``,
		`{"id":"req_9","data":{"id":"mr_1"}}`,
	} {
		_, err := wireReading(t, wireClient(t, doolae.Wire{}, wireAlways(201, body)))
		require.ErrorIs(t, err, doolae.ErrUnexpectedReply, body)
		require.ErrorIs(t, err, doolae.ErrOutcomeUnknown, body)
		require.ErrorContains(t, err, "Wire.Object", body)
	}
}

func TestWireObjectReadsAnotherForm(t *testing.T) {
	w := doolae.Wire{Object: func(body []byte) (doolae.Object, error) {
		var reply struct{ UUID string }
		err := json.Unmarshal(body, &reply)
		return doolae.Object{ID: reply.UUID, Raw: body}, err
	}}
	got, err := wireReading(t, wireClient(t, w, wireAlways(201, `{"uuid":"mr_1"}`)))
	require.NoError(t, err)
	assert.Equal(t, "mr_1", got.ID)

	_, err = wireReading(t, wireClient(t, w, wireAlways(201, `{"id":"mr_1"}`)))
	require.ErrorContains(t, err, "Wire.Object", "an override may not give an empty id either")
}

func TestWireFailureIsUnderErrorOrAtTheTopLevel(t *testing.T) {
	for _, body := range []string{
		`{"error":{"code":"resource_exists","existing_id":"mr_1"}}`,
		`{"error":{"code":"resource_exists","details":{"existing_id":"mr_1"}}}`,
		`{"code":"resource_exists","existing_id":"mr_1"}`,
		`{"code":"resource_exists","details":{"existing_id":"mr_1"}}`,
	} {
		_, err := wireReading(t, wireClient(t, doolae.Wire{}, wireAlways(409, body)))
		var exists *doolae.ExistsError
		require.ErrorAs(t, err, &exists, body)
		assert.Equal(t, "mr_1", exists.ExistingID, body)
	}
}

func TestWireFailureReadsACodeThatIsElsewhere(t *testing.T) {
	reply := wireAlways(409, `{"problem":{"kind":"resource_exists","conflicts_with":"mr_1"}}`)

	_, err := wireReading(t, wireClient(t, doolae.Wire{}, reply))
	require.ErrorIs(t, err, doolae.ErrUnexpectedReply)
	require.ErrorContains(t, err, "Wire.Failure")

	_, err = wireReading(t, wireClient(t, wireProblem, reply))
	var exists *doolae.ExistsError
	require.ErrorAs(t, err, &exists)
	assert.Equal(t, "mr_1", exists.ExistingID)
}

func TestWireFailureWaitsOutARunningRequestWhoseCodeIsElsewhere(t *testing.T) {
	runningOnce := func() func(*http.Request) (int, string) {
		var calls atomic.Int32
		return func(*http.Request) (int, string) {
			if calls.Add(1) == 1 {
				return 409, `{"code":409,"problem":{"kind":"idempotency_in_progress"}}`
			}
			return 201, `{"id":"mr_1"}`
		}
	}

	_, err := wireReading(t, wireClient(t, doolae.Wire{}, runningOnce()), doolae.WithKey("rerun"))
	require.ErrorContains(t, err, "Wire.Failure")
	require.NotErrorIs(t, err, doolae.ErrNoWork, "the earlier request may yet do the work")

	got, err := wireReading(t, wireClient(t, wireProblem, runningOnce()), doolae.WithKey("rerun"))
	require.NoError(t, err)
	assert.Equal(t, "mr_1", got.ID)
}

func TestWireFailureFindsAnExistingIDThatIsElsewhere(t *testing.T) {
	const body = `{"code":"resource_exists","problem":{"kind":"resource_exists","conflicts_with":"mr_1"}}`
	var exists *doolae.ExistsError
	var failed *doolae.Error

	_, err := wireReading(t, wireClient(t, doolae.Wire{}, wireAlways(409, body)))
	require.ErrorAs(t, err, &exists)
	require.ErrorAs(t, err, &failed)
	assert.Empty(t, exists.ExistingID)
	assert.JSONEq(t, body, string(failed.Body))

	_, err = wireReading(t, wireClient(t, wireProblem, wireAlways(409, body)))
	require.ErrorAs(t, err, &exists)
	assert.Equal(t, "mr_1", exists.ExistingID)
}

func TestWireReadingFieldsCanBeRenamed(t *testing.T) {
	for want, w := range map[string]doolae.Wire{
		`{"month":"2026-10","room":"room_1"}`:     {ReadingRoom: "room"},
		`{"period":"2026-10","room_id":"room_1"}`: {ReadingMonth: "period"},
	} {
		reply := func(r *http.Request) (int, string) {
			if body, _ := io.ReadAll(r.Body); string(body) != want {
				return 400, `{"error":{"code":"invalid_request","message":"a field is missing"}}`
			}
			return 201, `{"id":"mr_1"}`
		}

		_, err := wireReading(t, wireClient(t, doolae.Wire{}, reply))
		require.ErrorIs(t, err, doolae.ErrNoWork)
		require.ErrorContains(t, err, "Wire.ReadingRoom and Wire.ReadingMonth")

		got, err := wireReading(t, wireClient(t, w, reply))
		require.NoError(t, err)
		assert.Equal(t, "mr_1", got.ID)
	}
}

// No client can see whether a stored 429 followed work, so only the change is tested.
func TestWireRateLimitMayWorkNeverChangesTheKey(t *testing.T) {
	notify := func(w doolae.Wire) (keys map[string]bool, err error) {
		server := doolaetest.NewServer(doolaetest.Config{APIKey: "wire-key"})
		defer server.Close()
		server.Inject(doolaetest.Fault{Kind: doolaetest.StoredRateLimit})
		_, err = wireClientAt(t, w, server.URL, nil).Notifications.Create(t.Context(), nil)
		keys = map[string]bool{}
		for _, r := range server.Requests() {
			keys[r.Header.Get("Idempotency-Key")] = true
		}
		return keys, err
	}

	keys, err := notify(doolae.Wire{})
	require.NoError(t, err)
	assert.Len(t, keys, 2)

	keys, err = notify(doolae.Wire{RateLimitMayWork: true})
	require.ErrorIs(t, err, doolae.ErrRateLimited)
	require.ErrorIs(t, err, doolae.ErrOutcomeUnknown)
	assert.Len(t, keys, 1)
}
