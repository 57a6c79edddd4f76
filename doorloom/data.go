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
			n.AvailableUnits = r.Int()
		case "total_units":
			n.TotalUnits = r.Int()
		case "is_blocked":
			n.IsBlocked = r.Bool()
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
			e.GSTApplicable = r.Bool()
		case "price_includes_gst":
			e.PriceIncludesGST = r.Bool()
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
			n.BasePrice = r.Price()
		case "is_weekend":
			n.IsWeekend = r.Bool()
		case "source":
			n.Source = r.String()
		case "base_guests":
			n.BaseGuests = r.Int()
		case "extra_adult_price":
			n.ExtraAdultPrice = r.Price()
		case "extra_child_price":
			n.ExtraChildPrice = r.Price()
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
			n.MinNights = r.Int()
		case "max_nights":
			n.MaxNights = r.Int()
		case "stop_sell":
			n.StopSell = r.Bool()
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
			u.ID = r.Int64().Or(0)
		case "external_unit_id":
			u.ExternalID = r.String()
		case "is_active":
			u.IsActive = r.Bool()
		case "deleted":
			u.Deleted = r.Bool()
		}
	}
}

func (e *InventoryChanged) complete(envelope Envelope) (Event, error) {
	e.Envelope = envelope
	return *e, needProperty(&envelope)
}

func (b *Booking) read(r *wire.Reader, _ int) {
	for name := range r.Members() {
		switch string(name) {
		case "id":
			b.ID = r.Int64().Or(0)
		case "revision":
			b.Revision = r.Int64().Or(0)
		case "origin":
			b.Origin = r.String()
		case "external_booking_id":
			b.ExternalID = r.String()
		case "status":
			b.Status = r.String()
		case "check_in":
			b.CheckIn = r.Date()
		case "check_out":
			b.CheckOut = r.Date()
		case "guest":
			b.Guest.read(r)
		case "notes":
			b.Notes = r.String()
		case "pricing":
			b.Pricing.read(r)
		case "cancellation_note":
			b.CancellationNote = r.String()
		}
	}
}

func (g *Guest) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "name":
			g.Name = r.String()
		case "phone_code":
			g.PhoneCode = r.String()
		case "mobile":
			g.Mobile = r.String()
		}
	}
}

func (p *BookingPricing) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "total":
			p.Total = r.Price()
		case "currency":
			p.Currency = r.String()
		}
	}
}

func (b *Booking) complete(envelope Envelope) (Event, error) {
	b.Raw = envelope.Data
	if b.ID == 0 {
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
