package doorloom

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/internal/wire"
)

// maxWindow leaves room above the one month that Doorloom documents.
const maxWindow = 366

const typePing = "ping"

const maxElements = 10_000

var boundedLists = wire.Bound[element](maxElements)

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
	if w.Event != nil {
		body, err = w.Event(body)
	}
	if err == nil {
		event, err = decodeEvent(wire.Trim(body), account)
	}
	if err != nil {
		return nil, fmt.Errorf("doorloom: %w: %w (see Wire.Event)", ErrInvalidEvent, err)
	}
	return event, nil
}

// identity is what storing an event needs of it.
type identity struct {
	ID       wire.ID    `json:"id"`
	Sequence Opt[int64] `json:"sequence"`
	Type     string     `json:"type"`
}

func (id *identity) check() error {
	switch {
	case id.Type == typePing && id.Sequence.Or(0) == 0:
		return nil
	case id.Sequence.Or(0) < 1:
		return errors.New("sequence is missing or below 1")
	}
	return cmp.Or(wire.CheckID("id", string(id.ID)), wire.CheckID("type", id.Type))
}

func decodeEvent(body []byte, account string) (Event, error) {
	var in struct {
		identity
		Property struct {
			ID         Opt[int64] `json:"doorloom_id"`
			ExternalID wire.ID    `json:"external_id"`
		} `json:"property"`
		Window Window  `json:"window"`
		Data   payload `json:"data"`
	}
	in.Data.eventType = &in.Type
	opts := wire.Strict
	if len(body) > maxElements*len("{},") { // Counting costs time, and a shorter body cannot pass the limit.
		opts = boundedLists
	}
	if err := cmp.Or(wire.DecodeEvent(body, &in, opts), in.check()); err != nil {
		return nil, err
	}
	envelope := Envelope{
		ID: string(in.ID), Sequence: in.Sequence.Or(0), Type: in.Type, Window: in.Window, Account: account,
		Property: PropertyRef{in.Property.ID.Or(0), string(in.Property.ExternalID)},
		Raw:      body, Data: in.Data.span.In(body),
	}
	typed := in.Data.typed
	if typed == nil { // The data came before the type, or not at all.
		if typed = newTyped(in.Type); typed != nil && envelope.Data != nil {
			if err := wire.DecodeWith(envelope.Data, &typed, opts); err != nil {
				return nil, fmt.Errorf("data: %w", err)
			}
		}
	}
	switch {
	case typed != nil:
		return typed.complete(envelope)
	case in.Type == "property.changed":
		return PropertyChanged{envelope}, needProperty(envelope)
	case in.Type == typePing:
		return Ping{envelope}, nil
	}
	return Unknown{envelope}, nil
}

// payload decodes "data" in the same pass as the envelope, if the type came first.
type payload struct {
	eventType *string
	typed     typedData
	span      wire.Span
}

// UnmarshalJSONFrom implements [jsonv2.UnmarshalerFrom].
func (p *payload) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return p.span.Read(dec, func() error {
		if p.typed = newTyped(*p.eventType); p.typed == nil {
			return dec.SkipValue()
		}
		return jsonv2.UnmarshalDecode(dec, p.typed)
	})
}

// typedData is the target of an event's data.
type typedData interface {
	// complete checks the data against its envelope, and returns the event.
	complete(Envelope) (Event, error)
}

func newTyped(eventType string) typedData {
	switch eventType {
	case "availability.changed":
		return new(AvailabilityChanged)
	case "rates.changed":
		return new(RatesChanged)
	case "restrictions.changed":
		return new(RestrictionsChanged)
	case "inventory.changed":
		return new(InventoryChanged)
	case "booking.changed":
		return new(Booking)
	}
	return nil
}

func (e *AvailabilityChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, checkNights(envelope, e.Dates)
}

func (e *RatesChanged) complete(envelope Envelope) (Event, error) {
	if e.Envelope = envelope; wire.IsAbsent(e.MealPlans) {
		e.MealPlans = nil
	}
	return *e, checkNights(envelope, e.Dates)
}

func (e *RestrictionsChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, checkNights(envelope, e.Dates)
}

func (e *InventoryChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, needProperty(envelope)
}

func (b *Booking) complete(envelope Envelope) (Event, error) {
	if b.Raw = envelope.Data; b.ID == 0 {
		return nil, errors.New("data.id is missing")
	}
	return BookingChanged{envelope, *b}, nil
}

func needProperty(e Envelope) error {
	if e.Property.ID == 0 {
		return errors.New("property.doorloom_id is missing")
	}
	return nil
}

// checkNights also sorts dates.
func checkNights[N night](e Envelope, dates []N) error {
	from, to := e.Window.From, e.Window.To
	nights := to.Sub(from) + 1
	switch {
	case from.IsZero() || to.IsZero():
		return errors.New("window is missing")
	case nights < 1 || nights > maxWindow:
		return fmt.Errorf("window %s to %s is not 1 to %d nights", from, to, maxWindow)
	case len(dates) != nights:
		return fmt.Errorf("data.dates has %d nights, but the window has %d", len(dates), nights)
	}
	slices.SortFunc(dates, func(a, b N) int { return a.date().Compare(b.date()) })
	for i := range dates {
		if want := from.AddDays(i); dates[i].date() != want {
			return fmt.Errorf("data.dates has %q where the window has %s", dates[i].date(), want)
		}
	}
	return needProperty(e)
}
