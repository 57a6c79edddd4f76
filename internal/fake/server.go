// Package fake holds what the fake vendor servers share: a loopback server
// with bearer auth, faults and a request log, a manual clock, and signed
// webhook delivery. It shares no code with the SDK that it is used to test.
package fake

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/oncekit/oncekit/kit/kittest"
)

const maxRequestBody = 16 << 20

// Vendor is what is particular to one fake's API.
type Vendor struct {
	// APIKeys are the bearer keys that are accepted.
	APIKeys []string
	// Handle does a call's work. It is called concurrently.
	Handle func(*Call) Reply
	// Failure builds the refusals that the server makes itself.
	Failure FailureFunc
	// OnReply, if not nil, runs after Handle and before the reply is written.
	OnReply func(*http.Request)
}

// Server is the HTTP side of a fake.
type Server struct {
	vendor   Vendor
	listener *listener
	closed   <-chan struct{}
	cancel   context.CancelFunc
	faults   faultQueue
	log      requestLog
}

// Start serves vendor on a loopback port. It panics if there is none.
func Start(vendor Vendor) *Server {
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{vendor: vendor, closed: ctx.Done(), cancel: cancel}
	s.listener = listen(ctx, s)
	return s
}

// URL returns the server's base URL, with no trailing slash.
func (s *Server) URL() string { return s.listener.url }

// Close ends every request and connection, and waits for them.
func (s *Server) Close() {
	s.cancel()
	s.listener.close()
}

// Inject queues faults.
func (s *Server) Inject(faults ...kittest.Fault) { s.faults.add(faults) }

// ClearFaults empties the queue of faults.
func (s *Server) ClearFaults() { s.faults.clear() }

// Requests returns copies of the latest requests, oldest first.
func (s *Server) Requests() []kittest.Request { return s.log.snapshot() }

// ServeHTTP logs, authenticates and answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call, err := readCall(w, r)
	s.log.add(call.Request)
	var reply Reply
	switch {
	case err != nil:
		reply = s.vendor.Failure(http.StatusBadRequest, "unreadable_body", err.Error())
	case !slices.Contains(s.vendor.APIKeys, call.APIKey):
		reply = s.vendor.Failure(http.StatusUnauthorized, "unauthorized", "the bearer key is missing or wrong")
	default:
		call.Fault = s.faults.next(r)
		reply = s.work(call, r)
	}
	s.respond(w, r, reply, call.Fault)
}

func readCall(w http.ResponseWriter, r *http.Request) (*Call, error) {
	call := &Call{Request: kittest.Request{Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.Query(), Header: r.Header.Clone()}}
	if key, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		call.APIKey = key
	}
	var err error
	if r.Body != nil {
		call.Body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBody))
	}
	return call, err
}

// work runs the call, unless its fault strikes before the vendor is reached.
func (s *Server) work(call *Call, r *http.Request) Reply {
	switch call.Fault.Kind {
	case kittest.Drop, kittest.Hang, kittest.ServerError:
		return Reply{}
	case kittest.RateLimit:
		return s.vendor.Failure.RateLimited(call.Fault)
	default:
		reply := s.vendor.Handle(call)
		if s.vendor.OnReply != nil {
			s.vendor.OnReply(r)
		}
		return reply
	}
}

// respond sends reply, or what fault leaves of it.
func (s *Server) respond(w http.ResponseWriter, r *http.Request, reply Reply, fault kittest.Fault) {
	switch fault.Kind {
	case kittest.Drop, kittest.DropAfterCommit, Stall:
		drop(w)
	case kittest.Hang, kittest.HangAfterCommit:
		select {
		case <-r.Context().Done():
		case <-s.closed:
		}
		drop(w)
	case kittest.ServerError, kittest.ServerErrorAfterCommit:
		page := errorPage(fault)
		page.write(w, len(page.Body))
	case kittest.CutBody:
		if len(reply.Body) == 0 {
			drop(w) // The headers alone would be a complete reply.
			return
		}
		reply.write(w, len(reply.Body)/2) // net/http closes a connection whose body fell short.
	default:
		reply.write(w, len(reply.Body))
	}
}

func drop(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	reset(conn)
}
