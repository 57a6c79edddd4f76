package birptest

import (
	"net/http"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// Clock is a clock that moves only when told to. It has three methods:
//
//	Now() time.Time
//	Advance(d time.Duration)
//	Sleep(ctx context.Context, d time.Duration) error
//
// Sleep advances the clock and returns at once, or returns ctx.Err() if ctx has
// ended; concurrent sleeps add up. Give one Clock to a client and to its fake,
// and retries take no real time. The type is the same in all three fakes.
type Clock = fake.Clock

// NewClock returns a [Clock] that reads start.
func NewClock(start time.Time) *Clock { return fake.NewClock(start) }

// Request is an API request that the server received. Its fields are:
//
//	Method string
//	Path   string // escaped, as it was sent
//	Query  url.Values
//	Header http.Header
//	Body   []byte
type Request = fake.Request

// Fault makes API requests go wrong; see [Server.Inject]. Its fields are:
//
//	Kind       FaultKind
//	Method     string        // empty matches any
//	Path       string        // a prefix, such as "/products"; empty matches any
//	Skip       int           // matching requests to let pass first
//	Times      int           // 0 is once; negative is until ClearFaults
//	Status     int           // of a server error; 0 is 502
//	RetryAfter time.Duration // of a 429 or a server error; 0 sends no header
//
// When a reused connection drops, net/http itself resends a GET, so the caller may not see that failure.
type Fault = fake.Fault

// FaultKind is a way for a request to go wrong.
type FaultKind = fake.FaultKind

// The faults that every fake has. The fake serves only reads, so the work
// is reading the records and running Config.OnReply.
const (
	// Drop closes the connection. No work is done.
	Drop FaultKind = fake.Drop
	// DropAfterCommit does the work, then closes the connection.
	DropAfterCommit FaultKind = fake.DropAfterCommit
	// Hang is silent until the client gives up. No work is done.
	Hang FaultKind = fake.Hang
	// HangAfterCommit does the work, then is silent until the client gives up.
	HangAfterCommit FaultKind = fake.HangAfterCommit
	// ServerError answers with an HTML error page. No work is done.
	ServerError FaultKind = fake.ServerError
	// ServerErrorAfterCommit does the work, then answers as ServerError does.
	ServerErrorAfterCommit FaultKind = fake.ServerErrorAfterCommit
	// RateLimit answers 429. No work is done and nothing is stored.
	RateLimit FaultKind = fake.RateLimit
	// CutBody does the work, then closes the connection half-way through the
	// reply's body.
	CutBody FaultKind = fake.CutBody
)

// Inject queues faults. An authenticated request is decided by the first fault
// in the queue that matches it, and a fault leaves the queue when it is used up.
func (s *Server) Inject(faults ...Fault) { s.api.Inject(faults...) }

// ClearFaults empties the queue of faults. A request that is already hanging
// goes on hanging.
func (s *Server) ClearFaults() { s.api.ClearFaults() }

// Requests returns the latest 10,000 API requests, oldest first, including
// those that were refused or met a fault.
func (s *Server) Requests() []Request { return s.api.Requests() }

// ServeHTTP serves the API, for use behind another server or middleware. To drop
// a connection that it cannot hijack, it panics with [http.ErrAbortHandler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.api.ServeHTTP(w, r) }
