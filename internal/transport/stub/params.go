package stub

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Extras returns values of an Extra field that encoding/json alone would not give back.
func Extras() []any {
	type unsorted struct {
		Z int64       `json:"z"`
		A json.Number `json:"a"`
	}
	return []any{
		nil, map[string]int(nil), (*unsorted)(nil), map[string]int{},
		map[string]any{"big": int64(1<<53 + 1), "none": nil, "text": "<ก & \u2028>"},
		map[string]unsorted{"nested": {1<<63 - 1, "0.10000000000000000001"}},
		json.RawMessage(`{ "n": 1e400, "price": 2499.50 }`),
	}
}

// CheckRoundTrip checks that send makes the same request to s from params, and
// from params that have been through encoding/json, as in a job queue.
func CheckRoundTrip[P any](t *testing.T, s *Server, params P, send func(P) error) {
	t.Helper()
	var job struct{ Params P }
	job.Params = params
	stored, err := json.Marshal(job)
	require.NoError(t, err)
	job.Params = *new(P)
	require.NoError(t, json.Unmarshal(stored, &job))

	before := len(s.Requests())
	require.NoError(t, send(params))
	require.NoError(t, send(job.Params))
	sent := s.Requests()[before:]
	require.Len(t, sent, 2)
	for _, request := range sent {
		request.Header.Del("Idempotency-Key")
	}
	assert.Equal(t, sent[0], sent[1], "stored as %s", stored)
}
