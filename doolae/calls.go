package doolae

import (
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// RetryPolicy bounds a call's attempts and time: see [kit.RetryPolicy].
type RetryPolicy = kit.RetryPolicy

// Limiter paces requests, as a *rate.Limiter does: see [kit.Limiter].
type Limiter = kit.Limiter

// Clock tells the time and waits: see [kit.Clock].
type Clock = kit.Clock

// CallOption changes one call.
type CallOption = transport.Option

// WithKey sends the write under this idempotency key instead of a fresh UUID:
// one from [KeyFor], or the Key of an [Error] to resume. It has 1 to 255
// printable ASCII characters, and no space at either end.
func WithKey(key string) CallOption { return transport.WithKey(key) }

// WithHeader adds a request header. One that belongs to the HTTP transport, such as
// Accept-Encoding, fails the call with [ErrInvalidRequest].
func WithHeader(name, value string) CallOption { return transport.WithHeader(name, value) }

// WithResponse fills r when the call ends, in success or not.
func WithResponse(r *Response) CallOption { return transport.WithResponse(r) }

// Response describes the last reply of a call: see [kit.Response].
type Response = kit.Response

// Error is any failed call: see [kit.Error].
type Error = kit.Error

// What an [Error] may match under errors.Is, beside the context's own errors.
var (
	// ErrOutcomeUnknown is a write that may have run. If the error has a Key,
	// repeating the call with it is safe. Under your own key, which an earlier
	// call may have sent, it includes a call that never reached DOOLAE.
	ErrOutcomeUnknown = kit.ErrOutcomeUnknown
	// ErrNoWork is a write that provably did nothing, so that sending it anew is safe.
	ErrNoWork = kit.ErrNoWork
	// ErrInvalidRequest is a call that was refused before anything was sent.
	ErrInvalidRequest = kit.ErrInvalidRequest
	// ErrUnexpectedReply is a reply that does not have the expected form.
	ErrUnexpectedReply = kit.ErrUnexpectedReply
	// ErrNotFound is a 404.
	ErrNotFound = kit.ErrNotFound
	// ErrRateLimited is a 429, or an earlier reply's Retry-After, that the call could not wait out.
	ErrRateLimited = kit.ErrRateLimited
	// ErrTooLarge is a reply over 16 MiB.
	ErrTooLarge = wire.ErrTooLarge
)
