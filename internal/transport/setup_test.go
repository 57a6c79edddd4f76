package transport_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/kittest"
)

const apiKey = "open-sesame-4711"

var (
	start   = time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC)
	created = stub.Reply(201, `{"id":"n_1"}`)
	broken  = stub.Reply(503, `{"code":"down","message":"try later"}`)
	limited = stub.Reply(429, `{"code":"slow_down"}`)
	note    = map[string]string{"text": "rent is due"}
)

// waitLog is a clock that notes each wait.
type waitLog struct {
	*kittest.Clock
	waits []time.Duration
}

func (c *waitLog) Sleep(ctx context.Context, d time.Duration) error {
	c.waits = append(c.waits, d)
	return c.Clock.Sleep(ctx, d)
}

// rig is a scripted server, and the settings from which its clients are made.
type rig struct {
	*stub.Server
	t     *testing.T
	clock *waitLog
	cfg   doolae.Config
}

func setup(t *testing.T, replies ...http.HandlerFunc) *rig {
	r := &rig{Server: stub.Serve(t, replies...), t: t, clock: &waitLog{Clock: kittest.NewClock(start)}}
	r.cfg = doolae.Config{APIKey: apiKey, BaseURL: r.URL, Clock: r.clock}
	return r
}

func (r *rig) doolae() *doolae.Client {
	client, err := doolae.NewClient(r.cfg)
	require.NoError(r.t, err)
	return client
}

func (r *rig) doorloom() *doorloom.Client {
	client, err := doorloom.NewClient(doorloom.Config{APIKey: apiKey, BaseURL: r.URL, Clock: r.clock, HTTPClient: r.cfg.HTTPClient})
	require.NoError(r.t, err)
	return client
}

func (r *rig) birp() *birp.Client {
	client, err := birp.NewClient(birp.Config{APIKey: apiKey, BaseURL: r.URL, Clock: r.clock, HTTPClient: r.cfg.HTTPClient})
	require.NoError(r.t, err)
	return client
}

// keyedWrite makes a write that is safe to repeat.
func (r *rig) keyedWrite(opts ...doolae.CallOption) error {
	_, err := r.doolae().Notifications.Create(r.t.Context(), note, opts...)
	return err
}

// plainWrite makes a write that is not safe to repeat.
func (r *rig) plainWrite() error { return r.birp().Do(r.t.Context(), "POST", "/orders", note, nil) }

func (r *rig) read() error { return r.doolae().Do(r.t.Context(), "GET", "/v1/rooms", nil, nil) }

func apiError(t *testing.T, err error) *kit.Error {
	t.Helper()
	var e *kit.Error
	require.ErrorAs(t, err, &e)
	return e
}

// assertOutcome checks that err matches want, which may be nil, and no other outcome.
func assertOutcome(t *testing.T, want, err error) {
	t.Helper()
	require.Error(t, err)
	for _, outcome := range []error{kit.ErrNoWork, kit.ErrOutcomeUnknown} {
		assert.Equal(t, errors.Is(want, outcome), errors.Is(err, outcome), "%q in: %v", outcome, err)
	}
}
