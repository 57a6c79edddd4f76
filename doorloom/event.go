package doorloom

import (
	"encoding/json"
	"iter"
)

// Event is one of [AvailabilityChanged], [RatesChanged], [RestrictionsChanged],
// [InventoryChanged], [PropertyChanged], [BookingChanged], [Ping] and [Unknown].
// Each is the full state of its scope, never a difference. To store one, keep its Raw.
type Event interface {
	// Meta returns the fields that every event has.
	Meta() Envelope
}

// Envelope is the part that every event has.
type Envelope struct {
	// ID is empty if the event has none. Its Sequence identifies it either way.
	ID string
	// Sequence counts an integration's events. A ping may have none.
	Sequence int64
	// Type is the event's name, such as "availability.changed".
	Type string
	// Property is zero if the event has none, as a booking may.
	Property PropertyRef
	// Window is zero unless the event covers nights.
	Window Window
	// Late is set by ordering on nights that still apply although a newer event
	// of this property and type came first. Fields outside Dates are then old.
	Late bool
	// Account is the name that a [Receiver] knows the integration by.
	Account string
	// Raw is the whole event as it was sent, and Data its "data". They hold the
	// fields that the SDK does not know, and are never narrowed.
	Raw, Data json.RawMessage
}

// Meta returns e.
func (e Envelope) Meta() Envelope { return e }

// PropertyRef names a property.
type PropertyRef struct {
	ID         int64  `json:"doorloom_id"`
	ExternalID string `json:"external_id"`
}

// Window is a range of nights that includes both ends.
type Window struct {
	From Date `json:"from"`
	To   Date `json:"to"`
}

// Nights yields each night of w in order.
func (w Window) Nights() iter.Seq[Date] {
	return func(yield func(Date) bool) {
		night := w.From
		for !night.IsZero() && night.Compare(w.To) <= 0 && yield(night) {
			night = night.AddDays(1)
		}
	}
}

// AvailabilityChanged is availability.changed. Replace the window with Dates,
// which has each of its nights once, in order.
type AvailabilityChanged struct {
	Envelope `json:"-"`
	Dates    []NightAvailability `json:"dates"`
	Units    []Unit              `json:"units"`
}

// NightAvailability is what is free on one night.
type NightAvailability struct {
	Date Date `json:"date"`
	// AvailableUnits is 0 when sold out, and unset when Doorloom did not say.
	AvailableUnits Opt[int]  `json:"available_units,omitzero"`
	TotalUnits     Opt[int]  `json:"total_units,omitzero"`
	IsBlocked      Opt[bool] `json:"is_blocked,omitzero"`
	BlockScope     string    `json:"block_scope,omitzero"`
}

// RatesChanged is rates.changed. Replace the window with Dates, which has each
// of its nights once, in order.
type RatesChanged struct {
	Envelope         `json:"-"`
	Dates            []NightRate `json:"dates"`
	Currency         string      `json:"currency,omitzero"`
	GSTApplicable    Opt[bool]   `json:"gst_applicable,omitzero"`
	PriceIncludesGST Opt[bool]   `json:"price_includes_gst,omitzero"`
	// MealPlans is raw because its form is not known. It is nil if absent.
	MealPlans json.RawMessage `json:"meal_plans,omitzero"`
}

// NightRate is the prices of one night.
type NightRate struct {
	Date            Date       `json:"date"`
	BasePrice       Opt[Price] `json:"base_price,omitzero"`
	IsWeekend       Opt[bool]  `json:"is_weekend,omitzero"`
	Source          string     `json:"source,omitzero"`
	BaseGuests      Opt[int]   `json:"base_guests,omitzero"`
	ExtraAdultPrice Opt[Price] `json:"extra_adult_price,omitzero"`
	ExtraChildPrice Opt[Price] `json:"extra_child_price,omitzero"`
}

// RestrictionsChanged is restrictions.changed. Replace the window with Dates,
// which has each of its nights once, in order.
type RestrictionsChanged struct {
	Envelope `json:"-"`
	Dates    []NightRestriction `json:"dates"`
}

// NightRestriction is the rules of stay for one night.
type NightRestriction struct {
	Date       Date      `json:"date"`
	MinNights  Opt[int]  `json:"min_nights,omitzero"`
	MaxNights  Opt[int]  `json:"max_nights,omitzero"`
	StopSell   Opt[bool] `json:"stop_sell,omitzero"`
	BlockScope string    `json:"block_scope,omitzero"`
}

// InventoryChanged is inventory.changed: a property's units. Units is nil, as
// opposed to empty, when Doorloom did not say.
type InventoryChanged struct {
	Envelope `json:"-"`
	Units    []Unit `json:"units"`
}

// PropertyChanged is property.changed. Its fields are not known: read Data.
type PropertyChanged struct{ Envelope }

// BookingChanged is booking.changed.
type BookingChanged struct {
	Envelope `json:"-"`
	Booking  Booking
}

// Ping is Doorloom's test of an endpoint. It needs only a 200.
type Ping struct{ Envelope }

// Unknown is an event of a type that the SDK does not know: read Data.
type Unknown struct{ Envelope }

// night is an element of a windowed event's Dates.
type night interface{ date() Date }

func (n NightAvailability) date() Date { return n.Date }
func (n NightRate) date() Date         { return n.Date }
func (n NightRestriction) date() Date  { return n.Date }
