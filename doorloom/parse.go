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
	case id == "": // The sequence identifies it.
		return wire.CheckID("type", eventType)
	}
	return cmp.Or(wire.CheckID("id", id), wire.CheckID("type", eventType))
}

func decodeEvent(body []byte, account string) (Event, error) {
	var read eventReader
	err := wire.Walk(body, read.event)
	if read.Data != nil && read.dataType != read.Type {
		read = eventReader{dataType: read.Type, certain: true}
		err = wire.Walk(body, read.event)
	}
	e, typed := read.Envelope, read.typed
	if e.Data == nil {
		typed = newTyped(e.Type)
	}
	if err := cmp.Or(err, checkIdentity(e.ID, e.Sequence, e.Type)); err != nil {
		return nil, err
	}
	e.Account, e.Raw = account, body
	switch {
	case typed != nil:
		return typed.complete(e)
	case e.Type == "property.changed":
		return PropertyChanged{e}, needProperty(&e)
	case e.Type == typePing:
		return Ping{e}, nil
	}
	return Unknown{e}, nil
}

// eventReader reads an event in one pass. If the data comes before the type, it
// guesses the type, and a wrong guess costs a second pass.
type eventReader struct {
	Envelope
	typed typedData
	// dataType is the type that the data is read as, and certain is set if that is no guess.
	dataType string
	certain  bool
}

func (e *eventReader) event(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "id":
			e.ID = r.String()
		case "sequence":
			e.Sequence = r.Int64().Or(0)
		case "type":
			e.Type = r.Keyword()
		case "property":
			e.Property.read(r)
		case "window":
			e.Window.read(r)
		case "data":
			e.Data = r.Span(func() { e.data(r) })
		}
	}
}

func (e *eventReader) data(r *wire.Reader) {
	switch {
	case e.Type != "":
		e.dataType = e.Type
	case !e.certain:
		e.dataType = guessType(r.Unread())
	}
	e.typed = newTyped(e.dataType)
	if e.typed == nil {
		r.Raw()
		return
	}
	e.typed.read(r, min(max(e.Window.To.Sub(e.Window.From)+1, 0), maxWindow))
}

// guessType returns the text of the last "type" near the end of an event.
func guessType(rest []byte) string {
	const name, near = `"type"`, 512
	end := rest[max(len(rest)-near, 0):]
	at := bytes.LastIndex(end, []byte(name))
	if at < 0 {
		return ""
	}
	_, text, _ := bytes.Cut(end[at+len(name):], []byte(`"`))
	text, _, _ = bytes.Cut(text, []byte(`"`))
	return string(text)
}

func (p *PropertyRef) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "doorloom_id":
			p.ID = r.Int64().Or(0)
		case "external_id":
			p.ExternalID = r.String()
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
