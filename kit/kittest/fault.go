package kittest

import (
	"net/http"
	"net/url"
	"time"
)

// Fault makes a fake's API requests go wrong. Queue it with the fake's Server.Inject.
//
// When a reused connection drops, net/http itself resends a GET, so the caller may not
// see that failure.
type Fault struct {
	// Kind is what goes wrong. The zero value lets the request through.
	Kind FaultKind
	// Method is the HTTP method to match. Empty matches any.
	Method string
	// Path is a prefix of the escaped path to match, such as "/bookings". Empty matches any.
	Path string
	// Skip is how many matching requests pass before the first one fails.
	Skip int
	// Times is how many requests fail. Zero means one; negative means all, until
	// Server.ClearFaults.
	Times int
	// Status is the status of a server error. Zero means 502.
	Status int
	// RetryAfter, if positive, is sent with a 429 or a server error, rounded
	// up to whole seconds.
	RetryAfter time.Duration
}

// FaultKind is a way for a request to go wrong.
type FaultKind int

// The faults that every fake has. The reply to a write that was done stays stored under
// its idempotency key, as when a proxy loses it. For a read, the work is the reading.
const (
	// Drop closes the connection. No work is done.
	Drop FaultKind = iota + 1
	// DropAfterCommit does the work, then closes the connection.
	DropAfterCommit
	// Hang is silent until the client gives up. No work is done.
	Hang
	// HangAfterCommit does the work, then is silent until the client gives up.
	HangAfterCommit
	// ServerError answers with an HTML error page. No work is done.
	ServerError
	// ServerErrorAfterCommit does the work, then answers as ServerError does.
	ServerErrorAfterCommit
	// RateLimit answers 429. No work is done and nothing is stored.
	RateLimit
	// CutBody does the work, then closes the connection half-way through the reply's body.
	CutBody
)

// Request is an API request that a fake received.
type Request struct {
	Method string
	// Path is escaped, as it was sent.
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
}
