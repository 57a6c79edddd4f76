package transport_test

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport"
)

// pipes is a listener whose connections are in memory.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.TCPAddr{} }

// forgotten loses what is written once it is cut, as when a NAT drops its entry.
type forgotten struct {
	net.Conn
	cut atomic.Bool
}

func (c *forgotten) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestHTTP2ConnectionThatGoesSilentIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var onlyHTTP2 http.Protocols
		onlyHTTP2.SetUnencryptedHTTP2(true)
		listener, server := make(pipes), &http.Server{Handler: created, Protocols: &onlyHTTP2} //nolint:gosec // It has no network.
		go func() { assert.ErrorIs(t, server.Serve(listener), http.ErrServerClosed) }()
		defer func() { require.NoError(t, server.Close()) }()

		var latest atomic.Pointer[forgotten]
		network := transport.SharedTransport().Clone()
		network.Protocols, network.TLSNextProto = &onlyHTTP2, nil
		network.DialContext = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			listener <- far
			latest.Store(&forgotten{Conn: near})
			return latest.Load(), nil
		}
		client, err := doolae.NewClient(doolae.Config{APIKey: apiKey, BaseURL: "http://127.0.0.1", HTTPClient: &http.Client{Transport: network}})
		require.NoError(t, err)
		_, err = client.Notifications.Create(t.Context(), note)
		require.NoError(t, err)

		latest.Load().cut.Store(true)
		var response doolae.Response
		_, err = client.Notifications.Create(t.Context(), note, doolae.WithResponse(&response))
		require.NoError(t, err)
		assert.Equal(t, 2, response.Attempts)
	})
}
