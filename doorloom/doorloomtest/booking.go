package doorloomtest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/oncekit/oncekit/internal/fake"
)

const (
	bookingConfirmed = "confirmed"
	bookingCancelled = "cancelled"
	originPartner    = "partner"
	originStaff      = "doorloom"
)

type booking struct {
	id, revision     int64
	property         *property
	origin           string
	details          bookingDetails
	cancellationNote *string

	// The units and nights that the booking holds.
	units []*unit
	stay  window
}

// bookingDetails is the part of a booking that its writer sets.
type bookingDetails struct {
	ExternalID *string      `json:"external_booking_id"`
	Units      []bookedUnit `json:"units,omitempty"`
	Status     string       `json:"status"`
	CheckIn    string       `json:"check_in"`
	CheckOut   string       `json:"check_out"`
	Guest      *struct {
		Name   *string `json:"name"`
		Mobile *string `json:"mobile"`
	} `json:"guest"`
	Notes   *string `json:"notes"`
	Pricing *struct {
		Total *json.Number `json:"total"`
	} `json:"pricing"`
}

type bookedUnit struct {
	ExternalID string `json:"external_unit_id"`
}

func (s *Server) createBooking(p *property, details bookingDetails, origin string) (*booking, error) {
	b := &booking{id: int64(len(s.bookings) + 1), property: p}
	if err := s.writeBooking(b, details, origin); err != nil {
		return nil, err
	}
	s.bookings = append(s.bookings, b)
	return b, nil
}

func (s *Server) cancelBooking(b *booking, reason *string, origin string) error {
	details := b.details
	details.Status = bookingCancelled
	if err := s.writeBooking(b, details, origin); err != nil {
		return err
	}
	b.cancellationNote = reason
	return nil
}

// writeBooking makes the next revision of b. A refused write changes nothing.
func (s *Server) writeBooking(b *booking, details bookingDetails, origin string) error {
	if b.details.Status == bookingCancelled {
		return refuse(http.StatusConflict, "BOOKING_CANCELLED", "the booking is cancelled")
	}
	details.Status = cmp.Or(details.Status, bookingConfirmed)
	stay, err := parseStay(details.CheckIn, details.CheckOut)
	if err != nil {
		return err
	}
	var units []*unit
	if details.Status != bookingCancelled {
		units, err = b.findUnits(details.Units)
		if err != nil {
			return err
		}
		if !b.property.hasRoom(units, stay, b) {
			return b.property.unavailable(stay)
		}
	}
	if stay != b.stay || !slices.Equal(units, b.units) {
		s.occupy(b, nil)
		b.units, b.stay = units, stay
		s.occupy(b, b)
	}
	b.details = details
	b.revision++
	if pending := s.touchBooking(b); !pending || origin == originStaff {
		b.origin = origin
	}
	return nil
}

func (b *booking) findUnits(wanted []bookedUnit) ([]*unit, error) {
	if len(wanted) == 0 {
		return nil, invalidField("units", "a booking needs a unit")
	}
	var units []*unit
	for _, w := range wanted {
		u := b.property.unit(w.ExternalID)
		if u == nil || slices.Contains(units, u) || u.deleted && !slices.Contains(b.units, u) {
			return nil, invalidField("units", "each unit must be a different unit of the property")
		}
		units = append(units, u)
	}
	return units, nil
}

// occupy gives the nights of b's units to holder, or frees them if it is nil.
func (s *Server) occupy(b, holder *booking) {
	if len(b.units) == 0 {
		return
	}
	for night := range b.stay.nights() {
		for _, u := range b.units {
			u.booked[night] = holder
		}
		s.touchNight(b.property, availabilityChanged, night)
	}
}

// hasRoom reports whether b, which is nil for a new booking, may take these
// units. A booking may keep what it holds, even on a night blocked since.
func (p *property) hasRoom(units []*unit, stay window, b *booking) bool {
	for night := range stay.nights() {
		takesMore := false
		for _, u := range units {
			if !u.isFree(night, b) {
				return false
			}
			takesMore = takesMore || u.booked[night] == nil
		}
		if takesMore && p.available(night, b) < len(units) {
			return false
		}
	}
	return true
}

func (p *property) unavailable(stay window) error {
	return refuse(http.StatusConflict, codeUnavailable, "a night of the stay is not available").
		with("availability", fake.Encode(fake.Object{
			"property": fake.Encode(p.ref()),
			"window":   fake.Encode(stay),
			"dates":    dates(stay, p.availabilityNight),
		}))
}
