package birptest

import (
	"net/http"
	"time"

	"github.com/oncekit/oncekit/kit/kittest"
)

// Clock moves only when told to, so that waits take no real time: see [kittest.Clock].
type Clock = kittest.Clock

// NewClock returns a [Clock] that reads start.
func NewClock(start time.Time) *Clock { return kittest.NewClock(start) }

// Request is an API request that the server received: see [kittest.Request].
type Request = kittest.Request

// Fault makes the API requests that it matches go wrong, once it is given to
// [Server.Inject]. Fault{Kind: Drop} fails the next one. [kittest.Fault] has its fields.
type Fault = kittest.Fault

// FaultKind is a way for a request to go wrong: see [kittest.FaultKind].
type FaultKind = kittest.FaultKind

// The faults that every fake has. Those named AfterCommit, and CutBody, do the work first.
const (
	Drop                   FaultKind = kittest.Drop
	DropAfterCommit        FaultKind = kittest.DropAfterCommit
	Hang                   FaultKind = kittest.Hang
	HangAfterCommit        FaultKind = kittest.HangAfterCommit
	ServerError            FaultKind = kittest.ServerError
	ServerErrorAfterCommit FaultKind = kittest.ServerErrorAfterCommit
	RateLimit              FaultKind = kittest.RateLimit
	CutBody                FaultKind = kittest.CutBody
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
