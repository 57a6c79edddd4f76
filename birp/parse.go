package birp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/internal/wire"
)

// ErrInvalidEvent is an event that cannot be read. The error names the cause.
var ErrInvalidEvent = wire.ErrInvalidEvent

// ParseEvent decodes a webhook, which a [Verifier] must have passed. Unknown
// types and fields are no error. It refuses a body over 4 MiB, and a
// BIRP-Event-Id header that disagrees with the body; header may be nil.
func ParseEvent(header http.Header, body []byte) (Event, error) {
	return Wire{}.ParseEvent(header, body)
}

// ParseEvent is the package's [ParseEvent] under w's assumptions.
func (w Wire) ParseEvent(header http.Header, body []byte) (Event, error) {
	e, err := w.parseEvent(header, bytes.Clone(body))
	if err != nil {
		return Event{}, err
	}
	return e, nil
}

// errUnidentified marks an event that is sound, but for its record's id or updated_at.
// Only a record that is held needs those.
var errUnidentified = errors.New("its record cannot be ordered")

// parseEvent keeps body. With [errUnidentified] it returns the event too, whose
// RecordID is empty if that is what cannot be read.
func (w *Wire) parseEvent(header http.Header, body []byte) (Event, error) {
	e, err := w.decodeEvent(wire.Trim(body))
	if err == nil || errors.Is(err, errUnidentified) {
		err = cmp.Or(checkHeader(header, e.ID), err)
	}
	if err == nil {
		return e, nil
	}
	if !errors.Is(err, errUnidentified) {
		e = Event{}
	}
	return e, fmt.Errorf("birp: %w: %w", ErrInvalidEvent, err)
}

func checkHeader(header http.Header, id string) error {
	for _, claimed := range header["Birp-Event-Id"] {
		claimed = strings.TrimSpace(claimed)
		if claimed != strings.TrimSpace(id) && !spellsNumber(claimed, id) {
			return errors.New("the BIRP-Event-Id header disagrees with the body's id")
		}
	}
	return nil
}

// spellsNumber reports whether text is a JSON number that gives id, as 12.0 gives 12.
func spellsNumber(text, id string) bool {
	var number wire.ID
	return wire.Raw(text).Kind() == '0' && number.UnmarshalJSON([]byte(text)) == nil && string(number) == id
}

func (w *Wire) decodeEvent(body []byte) (Event, error) {
	e := Event{Raw: body}
	var eventType, occurredAt []byte
	var fields recordFields
	err := wire.Walk(body, func(r *wire.Reader) {
		for name := range r.Members() {
			switch string(name) {
			case "id":
				e.ID = r.String()
			case "type":
				eventType = r.Raw()
			case "occurred_at":
				occurredAt = r.Raw()
			case "data":
				e.Data = r.Span(func() { fields.read(r) })
			}
		}
	})
	if err != nil {
		return Event{}, err
	}
	var typeErr, timeErr error
	e.Type, typeErr = w.eventType(body, eventType)
	e.OccurredAt, timeErr = w.parseTime("occurred_at", occurredAt)
	if timeErr == nil && e.OccurredAt.IsZero() {
		timeErr = errors.New("occurred_at is missing")
	}
	if err := cmp.Or(wire.CheckID("id", e.ID), typeErr, timeErr); err != nil {
		return e, err
	}
	if dot := strings.LastIndexByte(e.Type, '.'); dot >= 0 {
		e.Resource, e.Action = Resource(e.Type[:dot]), e.Type[dot+1:]
	}
	endpoint, declared := w.endpoint(e.Resource)
	r, err := w.identify(endpoint, e.Data, fields)
	e.RecordID, e.UpdatedAt, e.Untimed = r.id, r.updatedAt, endpoint.Untimed
	switch {
	case !declared:
		return e, nil
	case e.Action == "created" || e.Action == "updated":
		e.Kind = KindRecord
	case e.Action == "deleted":
		e.Kind = KindDeletion
	default:
		e.Kind = KindStep
	}
	if err != nil {
		return e, fmt.Errorf("%w: %w", errUnidentified, err)
	}
	return e, nil
}

func (w *Wire) eventType(body, member []byte) (name string, err error) {
	if w.EventType != nil {
		name, err = w.EventType(body)
	} else if wire.Raw(member).Kind() == '"' {
		err = (*wire.ID)(&name).UnmarshalJSON(member)
	}
	if err := cmp.Or(err, wire.CheckID("type", name)); err != nil {
		return "", fmt.Errorf("%w (see Wire.EventType)", err)
	}
	return name, nil
}
