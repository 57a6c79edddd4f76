package doorloom

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

const (
	defaultBaseURL  = "https://doorloom.com/api/integrations/v1"
	signatureHeader = "X-Doorloom-Signature"
	bulkLimit       = 25
	eventsPerPage   = 200
)

// Wire holds what the SDK takes for true of Doorloom beyond its documentation.
// A zero field keeps the assumption.
type Wire struct {
	// Authorize sets the credential's header. Assumed: Authorization: Bearer KEY.
	Authorize func(header http.Header, apiKey string)
	// RewriteReply turns the body of a success into the form that the SDK reads.
	// Assumed: {"data": …}, where a booking is as in booking.changed and GET
	// /events also has a "cursor". The path has no query.
	RewriteReply func(method, path string, body []byte) ([]byte, error)
	// RewriteFailure turns the body of an error reply into the form that the SDK
	// reads. Assumed: {"code", "message", "errors"}.
	RewriteFailure func(body []byte) []byte
	// RewriteEvent turns an event into the form that the SDK reads, for [Events.List],
	// [Wire.ParseEvent] and a [Receiver] whose account has this client.
	RewriteEvent func(body []byte) ([]byte, error)
	// NoIdempotency sends creates without a key, and so never repeats one that
	// may have arrived. Assumed: a create repeated with its key runs once.
	NoIdempotency bool
	// UnsafePUT never repeats a PUT that may have arrived. Assumed: it is safe.
	UnsafePUT bool
	// RateLimitMayWork says that a 429 can follow work. Assumed: it cannot.
	RateLimitMayWork bool
}

// adapt takes from req the key or the repeats that w rules out.
func (w *Wire) adapt(req transport.Request) transport.Request {
	if w.NoIdempotency {
		req.Keyed = false
	}
	if w.UnsafePUT && req.Method == http.MethodPut {
		req.Repeatable = false
	}
	return req
}

// readReply reads the body of a success: through Wire.RewriteReply, and then with read.
func readReply[T any](w *Wire, req transport.Request, body []byte, read func(body []byte) (T, error)) (result T, err error) {
	if w.RewriteReply != nil {
		path, _, _ := strings.Cut(req.Path, "?")
		body, err = w.RewriteReply(req.Method, path, body)
	}
	if err == nil {
		result, err = read(body)
	}
	if err != nil {
		var none T
		return none, fmt.Errorf("%w (see Wire.RewriteReply)", err)
	}
	return result, nil
}

// underData returns a reader of replies that hands read the member "data".
func underData[T any](read func(raw []byte) (T, error)) func(body []byte) (T, error) {
	return func(body []byte) (none T, _ error) {
		data, err := wire.Member(body, "data")
		if err != nil {
			return none, err
		}
		if data == nil {
			return none, errors.New(`assumed {"data": …}`)
		}
		return read(data)
	}
}
