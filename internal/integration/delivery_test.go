package integration

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
)

func TestEventWithNoIDAppliesOnceByItsSequence(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		unnamed := func(n int) string { return `{` + booking(n, n, 1)[len(`{"id":"e1",`):] }
		w.run(b)
		b.deliver(unnamed(5), unnamed(6), unnamed(5), booking(5, 5, 1), booking(7, 7, 1), unnamed(7))
		w.awaitBacklog(b, backlog{})
		b.deliver(unnamed(6), booking(6, 6, 1))
		w.awaitBacklog(b, backlog{})
		require.Equal(t, []string{"", "", "e7"}, w.effects())
		require.Equal(t, map[string]string{"a/5": "1", "a/6": "1", "a/7": "1"}, w.held())
		require.Equal(t, kit.StateApplied, w.lookUp(b, "5").State)
	})
}

func TestLogNamesABodyThatAMiddlewareHasRead(t *testing.T) {
	t.Parallel()
	for name, middleware := range map[string]func(*http.Request){
		"read":        func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) },
		"closed":      func(r *http.Request) { _ = r.Body.Close() },
		"partly read": func(r *http.Request) { _, _ = r.Body.Read(make([]byte, 5)) },
		"read, of unknown length": func(r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			r.ContentLength = -1
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := onlySQLite(t)
			b := w.bookings(doorloom.ReceiverConfig{})
			server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
				middleware(r)
				b.hook.ServeHTTP(reply, r)
			}))
			defer server.Close()
			body := []byte(booking(1, 1, 1))
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, bytes.NewReader(body))
			require.NoError(t, err)
			request.Header = doorloomtest.SignedWebhook(secret, start, body).Header
			reply, err := server.Client().Do(request)
			require.NoError(t, err)
			require.NoError(t, reply.Body.Close())
			require.True(t, strings.HasPrefix(reply.Status, "40"), reply.Status)
			require.Contains(t, w.logs.String(), "a middleware may have read it")
			require.Zero(t, w.backlog(b))
		})
	}
}
