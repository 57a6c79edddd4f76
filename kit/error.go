package kit

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// What an [Error] may match under errors.Is, beside the context's own errors.
var (
	// ErrOutcomeUnknown is a write that may have run. If the error has a Key,
	// repeating the call with it is safe; otherwise read first. Under your own key,
	// which an earlier call may have sent, it includes a call that never left.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrNoWork is a write that provably did nothing, so that sending it anew is safe.
	ErrNoWork = errors.New("no work was done")
	// ErrInvalidRequest is a call that was refused before anything was sent.
	ErrInvalidRequest = errors.New("not sent")
	// ErrUnexpectedReply is a reply that does not have the expected form.
	ErrUnexpectedReply = errors.New("unexpected reply")
	// ErrNotFound is a 404.
	ErrNotFound = errors.New("not found")
	// ErrRateLimited is a 429 that the call could not wait out, or a call that was not
	// sent because an earlier reply's Retry-After still holds. See [Error.RetryAfter].
	ErrRateLimited = errors.New("rate limited")
)

// Error is any failed call. Its text holds no credential, no query and no string
// of the request's body.
type Error struct {
	// Vendor is "doorloom", "doolae" or "birp".
	Vendor string
	Method string
	// Path has no query.
	Path string
	// Status is that of the last reply, or 0 if the last attempt got none.
	Status int
	// Code and Message are the vendor's, where its reply has them.
	Code    string
	Message string      `json:"-"`
	Header  http.Header `json:"-"`
	Body    []byte      `json:"-"`
	// Attempts counts the requests that were tried.
	Attempts int
	// Replayed reports that the vendor answered from its store and ran nothing.
	Replayed bool
	// Key is the idempotency key to resume with, if the call had one.
	Key string
	// MayHaveRun reports that this call itself may have done its write, whatever
	// earlier calls under its Key did.
	MayHaveRun bool
	// Transient reports that the vendor was out of reach, overloaded or broken, so
	// that the same request may succeed later.
	Transient bool
	// RetryAfter is how much longer the vendor has asked to be left alone, or 0. Until
	// then, every call of the same client waits or fails with [ErrRateLimited].
	RetryAfter time.Duration

	// Summary is the status and the causes, with nothing private in them.
	Summary string `json:"-"`
	// Causes are the vendor's typed error, and whatever ended the call.
	Causes []error `json:"-"`
	// Outcome is [ErrOutcomeUnknown], [ErrNoWork], or nil if neither is known.
	Outcome error `json:"-"`
}

// Error reads "METHOD /path: status message".
func (e *Error) Error() string {
	text := e.Method + " " + e.Path + ": " + cmp.Or(e.Summary, fmt.Sprint(e.Status, " ", e.Message))
	if e.Attempts > 1 {
		text += fmt.Sprintf(" (%d attempts)", e.Attempts)
	}
	if errors.Is(e.Outcome, ErrOutcomeUnknown) {
		text += "; outcome unknown"
		if e.Key != "" {
			text += ": resume with the error's Key"
		}
	}
	return text
}

// GoString keeps Message and Body, which may hold a guest's details, out of %#v.
func (e *Error) GoString() string { return e.Error() }

// Unwrap returns the Causes.
func (e *Error) Unwrap() []error { return e.Causes }

// Is matches the sentinels for the outcome and the status.
func (e *Error) Is(target error) bool {
	return target == e.Outcome ||
		(target == ErrNotFound && e.Status == http.StatusNotFound) ||
		(target == ErrRateLimited && e.Status == http.StatusTooManyRequests)
}
