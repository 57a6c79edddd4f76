package simulation

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// memory is the base of a mirror that has no database and one replica.
type memory struct {
	*stage
	held   state
	queue  []message
	handle func(context.Context, message) error
	// stored has ordering state, which is kept as JSON between its uses.
	stored map[string][]byte
}

func newMemory(s *stage, handle func(context.Context, message) error) *memory {
	return &memory{stage: s, held: state{}, handle: handle, stored: map[string][]byte{}}
}

func (m *memory) accept(_ int, event message) { m.queue = append(m.queue, event) }

func (m *memory) apply(ctx context.Context, _ int) error {
	for _, event := range m.queue {
		if err := m.handle(ctx, event); err != nil {
			return err
		}
	}
	m.queue = nil
	return nil
}

func (m *memory) state() state { return m.held }

// edit loads the value under a key, and stores what change makes of it.
func edit[T any](m *memory, key string, change func(*T)) {
	var value T
	if data := m.stored[key]; data != nil {
		require.NoError(m.t, json.Unmarshal(data, &value))
	}
	change(&value)
	data, err := json.Marshal(value)
	require.NoError(m.t, err)
	m.stored[key] = data
}

// direct calls a fake on the caller's goroutine, so that no network or timer has a
// part in the outcome. A request that hangs ends at once, as one that is dropped does.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // It is a panic's value.
			err = io.ErrUnexpectedEOF
		} else if cause != nil {
			panic(cause)
		}
	}()
	impatient, giveUp := context.WithCancel(r.Context())
	giveUp()
	reply := httptest.NewRecorder()
	d.ServeHTTP(reply, r.WithContext(impatient))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	resp = reply.Result()
	if resp.ContentLength > int64(reply.Body.Len()) {
		resp.Body = io.NopCloser(io.MultiReader(resp.Body, iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	return resp, nil
}
