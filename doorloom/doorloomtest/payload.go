package doorloomtest

import (
	"encoding/json"

	"github.com/oncekit/oncekit/internal/fake"
)

type eventType string

const (
	propertyChanged     eventType = "property.changed"
	inventoryChanged    eventType = "inventory.changed"
	bookingChanged      eventType = "booking.changed"
	availabilityChanged eventType = "availability.changed"
	ratesChanged        eventType = "rates.changed"
	restrictionsChanged eventType = "restrictions.changed"
	ping                eventType = "ping"
)

// eventTypes is the order in which a burst becomes events.
var eventTypes = []eventType{propertyChanged, inventoryChanged, bookingChanged, availabilityChanged, ratesChanged, restrictionsChanged}

func (t eventType) windowed() bool {
	return t == availabilityChanged || t == ratesChanged || t == restrictionsChanged
}

// scope is what an event gives the full state of.
type scope struct {
	kind     eventType
	property *property
	booking  *booking // for booking.changed
	window   window   // for a windowed type
}

type envelope struct {
	ID       string          `json:"id"`
	Sequence int64           `json:"sequence,omitempty"`
	Type     eventType       `json:"type"`
	Property *propertyRef    `json:"property,omitempty"`
	Window   *window         `json:"window"`
	Data     json.RawMessage `json:"data"`
}

// build returns an event with the state of sc as it is now.
func (sc scope) build(sequence int64) Event {
	e := envelope{ID: fake.NewEventID(), Sequence: sequence, Type: sc.kind, Data: sc.data()}
	if sc.property != nil {
		e.Property = new(sc.property.ref())
	}
	if sc.kind.windowed() {
		e.Window = &sc.window
	}
	return Event{ID: e.ID, Type: string(sc.kind), Sequence: sequence, Status: StatusPending, Body: fake.Encode(e)}
}

func (sc scope) data() json.RawMessage {
	p := sc.property
	switch sc.kind {
	case propertyChanged:
		return fake.Encode(struct {
			propertyRef
			Name string `json:"name"`
		}{p.ref(), p.name})
	case inventoryChanged:
		return fake.Encode(fake.Object{"units": p.inventory()})
	case bookingChanged:
		return fake.Encode(sc.booking.payload())
	case availabilityChanged:
		return fake.Encode(fake.Object{"dates": dates(sc.window, p.availabilityNight), "units": p.inventory()})
	case ratesChanged:
		return fake.Encode(fake.Object{
			"currency":           fake.Encode("INR"),
			"gst_applicable":     fake.Encode(false),
			"price_includes_gst": fake.Encode(false),
			"dates":              dates(sc.window, p.rateNight),
		})
	case restrictionsChanged:
		return fake.Encode(fake.Object{"dates": dates(sc.window, p.restrictionNight)})
	default:
		return fake.Encode(fake.Object{})
	}
}

func dates[T any](w window, describe func(day) T) json.RawMessage {
	rows := make([]T, 0, w.To-w.From+1)
	for night := range w.nights() {
		rows = append(rows, describe(night))
	}
	return fake.Encode(rows)
}

type propertyRef struct {
	ID         int64  `json:"doorloom_id"`
	ExternalID string `json:"external_id"`
}

func (p *property) ref() propertyRef { return propertyRef{p.id, p.externalID} }

type unitRef struct {
	ExternalID  string `json:"external_unit_id"`
	InventoryID int64  `json:"inventory_id"`
}

func (u *unit) ref() unitRef { return unitRef{u.externalID, u.id} }

func (p *property) inventory() json.RawMessage {
	type row struct {
		unitRef
		IsActive bool `json:"is_active"`
		Deleted  bool `json:"deleted"`
	}
	rows := make([]row, len(p.units))
	for i, u := range p.units {
		rows[i] = row{u.ref(), !u.deleted, u.deleted}
	}
	return fake.Encode(rows)
}

type availabilityNight struct {
	Date           day     `json:"date"`
	AvailableUnits int     `json:"available_units"`
	TotalUnits     int     `json:"total_units"`
	IsBlocked      bool    `json:"is_blocked"`
	BlockScope     *string `json:"block_scope"` // always null: its values are not known
}

func (p *property) availabilityNight(night day) availabilityNight {
	total := len(p.activeUnits())
	return availabilityNight{
		Date:           night,
		AvailableUnits: p.available(night, nil),
		TotalUnits:     total,
		IsBlocked:      p.blocked[night] >= max(total, 1),
	}
}

type rateNight struct {
	Date      day         `json:"date"`
	BasePrice json.Number `json:"base_price"`
	IsWeekend bool        `json:"is_weekend"`
}

func (p *property) rateNight(night day) rateNight {
	return rateNight{night, p.price(night), night.isWeekend()}
}

type restrictionNight struct {
	Date      day  `json:"date"`
	MinNights int  `json:"min_nights"`
	MaxNights *int `json:"max_nights"`
	StopSell  bool `json:"stop_sell"`
}

func (p *property) restrictionNight(night day) restrictionNight {
	r := p.restriction(night)
	row := restrictionNight{Date: night, MinNights: r.MinNights, StopSell: r.StopSell}
	if r.MaxNights > 0 {
		row.MaxNights = &r.MaxNights
	}
	return row
}

type bookingPayload struct {
	ID       int64  `json:"id"`
	Revision int64  `json:"revision"`
	Origin   string `json:"origin"`
	bookingDetails
	CancellationNote *string `json:"cancellation_note"`
}

func (b *booking) payload() bookingPayload {
	details := b.details
	details.Units = nil // Doorloom is not known to send them back.
	return bookingPayload{b.id, b.revision, b.origin, details, b.cancellationNote}
}
