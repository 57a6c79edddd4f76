package doorloomtest

import (
	"encoding/json"
	"regexp"
	"strconv"
)

// Restriction is the rules of stay for a night.
type Restriction struct {
	// MinNights is the shortest stay. Anything under 1 means 1.
	MinNights int
	// MaxNights is the longest stay. Zero is sent as null.
	MaxNights int
	// StopSell is sent as stop_sell. It does not change availability.
	StopSell bool
}

// AddProperty creates a property whose units are named "EXTERNALID-1",
// "EXTERNALID-2" and so on. It emits no event.
func (s *Server) AddProperty(externalID string, units int) (Property, error) {
	s.lock()
	defer s.mu.Unlock()
	requests, err := numberedUnits(externalID, units)
	if err != nil {
		return Property{}, err
	}
	p, err := s.createProperty(propertyRequest{ExternalID: externalID, Name: externalID, Units: requests})
	if err != nil {
		return Property{}, err
	}
	return p.snapshot(), nil
}

// RenameProperty sets a property's name, which emits property.changed.
func (s *Server) RenameProperty(propertyID int64, name string) error {
	return s.onProperty(propertyID, func(p *property) error {
		p.name = name
		s.touchAll(p, propertyChanged)
		return nil
	})
}

// SetUnits gives a property this many units, named as by [Server.AddProperty],
// and deletes any others; their bookings stay. It emits inventory.changed, and
// availability.changed for the nights in [Server.Availability].
func (s *Server) SetUnits(propertyID int64, units int) error {
	return s.onProperty(propertyID, func(p *property) error {
		requests, err := numberedUnits(p.externalID, units)
		if err != nil {
			return err
		}
		s.setUnits(p, requests)
		s.touchAll(p, inventoryChanged)
		s.touchAll(p, availabilityChanged)
		return nil
	})
}

func numberedUnits(prefix string, n int) ([]unitRequest, error) {
	if n < 0 {
		return nil, invalidf("a property cannot have %d units", n)
	}
	units := make([]unitRequest, n)
	for i := range units {
		units[i].ExternalID = prefix + "-" + strconv.Itoa(i+1)
	}
	return units, nil
}

// Block takes this many units off sale for each night, in place of any earlier
// block; 0 lifts it. A night is_blocked when all its units are. It emits
// availability.changed.
func (s *Server) Block(propertyID int64, from, to string, units int) error {
	if units < 0 {
		return invalidf("%d units cannot be blocked", units)
	}
	return s.setNights(propertyID, availabilityChanged, from, to, func(p *property, night day) { p.blocked[night] = units })
}

var decimal = regexp.MustCompile(`^(0|[1-9][0-9]*)(\.[0-9]+)?$`)

// SetRates sets each night's base price to a decimal such as "2499.50", which
// is sent digit for digit. It emits rates.changed.
func (s *Server) SetRates(propertyID int64, from, to, price string) error {
	if !decimal.MatchString(price) {
		return invalidf("the price %q is not a decimal", price)
	}
	return s.setNights(propertyID, ratesChanged, from, to, func(p *property, night day) { p.prices[night] = json.Number(price) })
}

// SetRestrictions sets each night's rules. It emits restrictions.changed.
func (s *Server) SetRestrictions(propertyID int64, from, to string, restriction Restriction) error {
	return s.setNights(propertyID, restrictionsChanged, from, to, func(p *property, night day) { p.restrictions[night] = restriction })
}

func (s *Server) setNights(propertyID int64, t eventType, from, to string, set func(*property, day)) error {
	w, err := parseWindow(from, to)
	if err != nil {
		return err
	}
	return s.onProperty(propertyID, func(p *property) error {
		for night := range w.nights() {
			set(p, night)
			s.touchNight(p, t, night)
		}
		return nil
	})
}

func (s *Server) onProperty(id int64, change func(*property) error) error {
	s.lock()
	defer s.mu.Unlock()
	p := byID(s.properties, id)
	if p == nil {
		return notFound("property", id)
	}
	return change(p)
}

// Book books the first unit that is free for the whole stay, or fails with
// [ErrUnavailable]. It emits booking.changed and availability.changed.
func (s *Server) Book(propertyID int64, checkIn, checkOut string) (Booking, error) {
	stay, err := parseStay(checkIn, checkOut)
	if err != nil {
		return Booking{}, err
	}
	var booked Booking
	err = s.onProperty(propertyID, func(p *property) error {
		for _, u := range p.activeUnits() {
			if !p.hasRoom([]*unit{u}, stay, nil) {
				continue
			}
			details := bookingDetails{Units: []bookedUnit{{u.externalID}}, CheckIn: checkIn, CheckOut: checkOut}
			b, err := s.createBooking(p, details, originStaff)
			if err == nil {
				booked = b.snapshot()
			}
			return err
		}
		return ErrUnavailable
	})
	return booked, err
}

// ChangeBooking moves a booking to other dates in the same units, or fails with
// [ErrUnavailable]. It emits booking.changed, and availability.changed if the
// nights differ.
func (s *Server) ChangeBooking(bookingID int64, checkIn, checkOut string) (Booking, error) {
	return s.reviseBooking(bookingID, func(b *booking) error {
		details := b.details
		details.CheckIn, details.CheckOut = checkIn, checkOut
		return s.writeBooking(b, details, originStaff)
	})
}

// CancelBooking cancels a booking and frees its nights. It emits
// booking.changed and availability.changed.
func (s *Server) CancelBooking(bookingID int64) (Booking, error) {
	return s.reviseBooking(bookingID, func(b *booking) error { return s.cancelBooking(b, nil, originStaff) })
}

func (s *Server) reviseBooking(id int64, change func(*booking) error) (Booking, error) {
	s.lock()
	defer s.mu.Unlock()
	b := byID(s.bookings, id)
	if b == nil {
		return Booking{}, notFound("booking", id)
	}
	if err := change(b); err != nil {
		return Booking{}, err
	}
	return b.snapshot(), nil
}
