package doorloom

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/oncekit/oncekit/internal/wire"
)

const typePing = "ping"

// ErrInvalidEvent is an event that cannot be read. The error names the cause.
var ErrInvalidEvent = wire.ErrInvalidEvent

// ParseEvent decodes a webhook's body, which a [Verifier] must have passed.
// Unknown types and fields are no error. It refuses a body over 4 MiB, a window
// over 366 nights, over 10,000 units, and dates that do not cover their window
// exactly.
func ParseEvent(body []byte) (Event, error) { return Wire{}.ParseEvent(body) }

// ParseEvent is the package's [ParseEvent] under w's assumptions.
func (w Wire) ParseEvent(body []byte) (Event, error) { return w.parseEvent(bytes.Clone(body), "") }

// parseEvent keeps body.
func (w *Wire) parseEvent(body []byte, account string) (event Event, err error) {
	if w.RewriteEvent != nil {
		body, err = w.RewriteEvent(body)
	}
	if err == nil {
		event, err = decodeEvent(wire.Trim(body), account)
	}
	if err != nil {
		return nil, fmt.Errorf("doorloom: %w: %w (see Wire.RewriteEvent)", ErrInvalidEvent, err)
	}
	return event, nil
}

// checkIdentity checks what storing an event needs of it.
func checkIdentity(id string, sequence int64, eventType string) error {
	switch {
	case eventType == typePing && sequence == 0:
		return nil
	case sequence < 1:
		return errors.New("sequence is missing or below 1")
	}
	return cmp.Or(wire.CheckID("id", id), wire.CheckID("type", eventType))
}

func decodeEvent(body []byte, account string) (Event, error) {
	e := &Envelope{Account: account, Raw: body}
	var typed typedData
	readData := func(r *wire.Reader) {
		if typed = newTyped(e.Type); typed != nil {
			typed.read(r, min(max(e.Window.To.Sub(e.Window.From)+1, 0), maxWindow))
		} else {
			r.Raw()
		}
	}
	err := wire.Walk(body, func(r *wire.Reader) {
		for name := range r.Members() {
			switch string(name) {
			case "id":
				e.ID = r.ID()
			case "sequence":
				e.Sequence = wire.Optional[int64](r).Or(0)
			case "type":
				e.Type = r.String()
			case "property":
				e.Property.read(r)
			case "window":
				e.Window.read(r)
			case "data":
				e.Data = r.Span(func() { readData(r) })
			}
		}
	})
	if err = cmp.Or(err, checkIdentity(e.ID, e.Sequence, e.Type)); err != nil {
		return nil, err
	}
	if typed == nil { // The data came before the type, or not at all, or has no typed form.
		if typed = newTyped(e.Type); typed != nil && e.Data != nil {
			if err := wire.Walk(e.Data, readData); err != nil {
				return nil, fmt.Errorf("data: %w", err)
			}
		}
	}
	switch {
	case typed != nil:
		return typed.complete(*e)
	case e.Type == "property.changed":
		return PropertyChanged{*e}, needProperty(e)
	case e.Type == typePing:
		return Ping{*e}, nil
	}
	return Unknown{*e}, nil
}

func (p *PropertyRef) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "doorloom_id":
			p.ID = wire.Optional[int64](r).Or(0)
		case "external_id":
			p.ExternalID = r.ID()
		}
	}
}

func (w *Window) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "from":
			w.From = r.Date()
		case "to":
			w.To = r.Date()
		}
	}
}
