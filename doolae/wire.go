package doolae

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Wire holds what the SDK assumes of DOOLAE beyond its documentation. A zero
// field keeps the assumption.
type Wire struct {
	// Object reads the reply to a create. Assumed: an object with an id, bare
	// or under "data". A reply that could be either is an error.
	Object func(body []byte) (Object, error)
	// Failure reads an error reply. Assumed: code and message, under "error" or
	// at the top level, with existing_id beside them or in their "details".
	Failure func(body []byte) Failure
	// ReadingRoom and ReadingMonth name a meter reading's fields. Assumed:
	// "room_id" and "month", as in a bill.
	ReadingRoom, ReadingMonth string
	// RateLimitMayWork says that a 429 can follow work. Assumed: it cannot.
	RateLimitMayWork bool
}

// Failure is what [Wire.Failure] finds in an error reply.
type Failure struct {
	Code, Message string
	// ExistingID is the id of the object that a resource_exists is about.
	ExistingID string
}

var readingHints = map[int]string{
	http.StatusBadRequest:          "Wire.ReadingRoom and Wire.ReadingMonth",
	http.StatusUnprocessableEntity: "Wire.ReadingRoom and Wire.ReadingMonth",
}

func (w Wire) withDefaults() Wire {
	if w.Failure == nil {
		w.Failure = readFailure
	}
	w.ReadingRoom, w.ReadingMonth = cmp.Or(w.ReadingRoom, "room_id"), cmp.Or(w.ReadingMonth, "month")
	return w
}

// object needs the request, because a bare object may echo a "data" of the caller's.
func (w *Wire) object(request, body []byte) (Object, error) {
	if w.Object != nil {
		return w.Object(body)
	}
	var outer, inner, sent wire.ID
	if err := wire.DecodeMember(body, "id", &outer); err != nil {
		return Object{}, err
	}
	data, err := wire.Member(body, "data")
	if err != nil {
		return Object{}, err
	}
	wrapped := wire.Find(data, &inner, "id")
	switch {
	case wrapped && (outer == "" || outer == inner):
		return Object{string(inner), json.RawMessage(data)}, nil
	case !wrapped, wire.Find(request, &sent, "data", "id") && sent == inner:
		return Object{string(outer), wire.Trim(body)}, nil
	}
	return Object{}, errors.New("id and data.id differ, and either could be the object's")
}

func readFailure(body []byte) Failure {
	failure := transport.ReadFailure(body)
	var existing wire.ID
	if !wire.Find(failure.Raw, &existing, "existing_id") {
		wire.Find(failure.Raw, &existing, "details", "existing_id")
	}
	return Failure{failure.Code, failure.Message, string(existing)}
}
