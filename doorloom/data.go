package doorloom

import (
	"errors"
	"fmt"
	"slices"

	"github.com/oncekit/oncekit/internal/wire"
)

// maxWindow leaves room above the one month that Doorloom documents.
const maxWindow = 366

// typedData is the target of an event's "data".
type typedData interface {
	// read is told how many nights to expect, or 0.
	read(r *wire.Reader, nights int)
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

func (e *AvailabilityChanged) read(r *wire.Reader, nights int) {
	for name := range r.Members() {
		switch string(name) {
		case "dates":
			e.Dates = wire.List(r, nights, (*NightAvailability).read)
		case "units":
			e.Units = wire.List(r, 0, (*Unit).read)
		}
	}
}

func (n *NightAvailability) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "date":
			n.Date = r.Date()
		case "available_units":
			n.AvailableUnits = wire.Optional[int](r)
		case "total_units":
			n.TotalUnits = wire.Optional[int](r)
		case "is_blocked":
			n.IsBlocked = wire.Optional[bool](r)
		case "block_scope":
			n.BlockScope = r.String()
		}
	}
}

func (e *AvailabilityChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, checkNights(&envelope, e.Dates)
}

func (e *RatesChanged) read(r *wire.Reader, nights int) {
	for name := range r.Members() {
		switch string(name) {
		case "dates":
			e.Dates = wire.List(r, nights, (*NightRate).read)
		case "currency":
			e.Currency = r.String()
		case "gst_applicable":
			e.GSTApplicable = wire.Optional[bool](r)
		case "price_includes_gst":
			e.PriceIncludesGST = wire.Optional[bool](r)
		case "meal_plans":
			e.MealPlans = slices.Clone(r.Raw())
		}
	}
}

func (n *NightRate) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "date":
			n.Date = r.Date()
		case "base_price":
			n.BasePrice = wire.Optional[Price](r)
		case "is_weekend":
			n.IsWeekend = wire.Optional[bool](r)
		case "source":
			n.Source = r.String()
		case "base_guests":
			n.BaseGuests = wire.Optional[int](r)
		case "extra_adult_price":
			n.ExtraAdultPrice = wire.Optional[Price](r)
		case "extra_child_price":
			n.ExtraChildPrice = wire.Optional[Price](r)
		}
	}
}

func (e *RatesChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, checkNights(&envelope, e.Dates)
}

func (e *RestrictionsChanged) read(r *wire.Reader, nights int) {
	for name := range r.Members() {
		if string(name) == "dates" {
			e.Dates = wire.List(r, nights, (*NightRestriction).read)
		}
	}
}

func (n *NightRestriction) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "date":
			n.Date = r.Date()
		case "min_nights":
			n.MinNights = wire.Optional[int](r)
		case "max_nights":
			n.MaxNights = wire.Optional[int](r)
		case "stop_sell":
			n.StopSell = wire.Optional[bool](r)
		case "block_scope":
			n.BlockScope = r.String()
		}
	}
}

func (e *RestrictionsChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, checkNights(&envelope, e.Dates)
}

func (e *InventoryChanged) read(r *wire.Reader, _ int) {
	for name := range r.Members() {
		if string(name) == "units" {
			e.Units = wire.List(r, 0, (*Unit).read)
		}
	}
}

func (u *Unit) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "inventory_id":
			u.ID = wire.Optional[int64](r).Or(0)
		case "external_unit_id":
			u.ExternalID = r.ID()
		case "is_active":
			u.IsActive = wire.Optional[bool](r)
		case "deleted":
			u.Deleted = wire.Optional[bool](r)
		}
	}
}

func (e *InventoryChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, needProperty(&envelope)
}

func (b *Booking) read(r *wire.Reader, _ int) { wire.Tagged(r, b) }

func (b *Booking) complete(envelope Envelope) (Event, error) {
	if b.Raw = envelope.Data; b.ID == 0 {
		return nil, errors.New("data.id is missing")
	}
	return BookingChanged{envelope, *b}, nil
}

func needProperty(e *Envelope) error {
	if e.Property.ID == 0 {
		return errors.New("property.doorloom_id is missing")
	}
	return nil
}

// checkNights also sorts dates.
func checkNights[N night](e *Envelope, dates []N) error {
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
	for i := range dates {
		want := from.AddDays(i)
		if dates[i].date() != want {
			slices.SortFunc(dates, func(a, b N) int { return a.date().Compare(b.date()) })
		}
		if dates[i].date() != want {
			return fmt.Errorf("data.dates has %q where the window has %s", dates[i].date(), want)
		}
	}
	return needProperty(e)
}
