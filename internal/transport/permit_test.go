package transport_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport"
)

// lapsing is a Limiter during whose wait a permit runs out.
type lapsing struct{ lapsed bool }

func (l *lapsing) Wait(context.Context) error {
	l.lapsed = true
	return nil
}

func TestRequestWhosePermitLapsesInTheLimiterDoesNotLeave(t *testing.T) {
	r, limiter := setup(t, created), &lapsing{}
	client, err := doolae.NewClient(doolae.Config{APIKey: "key", BaseURL: r.URL, Limiter: limiter})
	require.NoError(t, err)
	_, err = client.Messages.Create(transport.WithPermit(t.Context(), func() bool { return !limiter.lapsed }), note)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, doolae.ErrNoWork)
	require.Empty(t, r.Requests())

	_, err = client.Messages.Create(transport.WithPermit(t.Context(), func() bool { return true }), note)
	require.NoError(t, err)
}
