package doorloom

import (
	"errors"
	"fmt"
	"net/http"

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

// data returns a reader of replies that hands read the member "data".
func data(read func(raw []byte) error) func(body []byte) error {
	return func(body []byte) error {
		var reply struct {
			Data wire.Raw `json:"data"`
		}
		if err := wire.Decode(body, &reply); err != nil {
			return err
		}
		if wire.IsAbsent(reply.Data) {
			return errors.New(`assumed {"data": …}`)
		}
		return read(reply.Data)
	}
}

// reader puts Wire.RewriteReply before read, and names it in read's errors.
func (w *Wire) reader(method, path string, read func(body []byte) error) func(body []byte) error {
	return func(body []byte) (err error) {
		if w.RewriteReply != nil {
			body, err = w.RewriteReply(method, path, body)
		}
		if err == nil {
			err = read(body)
		}
		if err != nil {
			return fmt.Errorf("%w (see Wire.RewriteReply)", err)
		}
		return nil
	}
}
