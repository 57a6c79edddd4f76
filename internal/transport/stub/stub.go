// Package stub serves scripted replies on loopback, for the replies that no
// fake vendor gives, and holds the checks that the clients' tests share.
package stub

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Request is a request that a Server received.
type Request struct {
	Method string
	// URI is the path and query as they were sent.
	URI    string
	Header http.Header
	Body   string
}

// Server answers its nth request with its nth reply, and repeats the last.
type Server struct {
	URL string

	mu          sync.Mutex
	requests    []Request
	connections int
}

// Serve starts a Server that closes with the test.
func Serve(t testing.TB, replies ...http.HandlerFunc) *Server {
	s := &Server{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		reply := replies[min(len(s.requests), len(replies)-1)]
		s.requests = append(s.requests, Request{r.Method, r.RequestURI, r.Header, string(body)})
		s.mu.Unlock()
		reply(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if state == http.StateNew {
			s.connections++
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Requests returns the requests so far, oldest first.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Connections counts the connections that were opened.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connections
}

// Reply answers with a status, a body, and pairs of header name and value.
func Reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Answering starts a server that answers each request with the status and body
// that reply gives for it. It closes with the test.
func Answering(t testing.TB, reply func(*http.Request) (int, string)) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { Reply(reply(r))(w, r) }))
	t.Cleanup(server.Close)
	return server
}

// Raw writes text to the connection in place of a reply, and closes it.
func Raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		_, _ = io.WriteString(conn, text)
		_ = conn.Close()
	}
}

// Drop closes the connection without a reply.
func Drop(w http.ResponseWriter, r *http.Request) { Raw("")(w, r) }

// RoundTripper makes a function an [http.RoundTripper].
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
