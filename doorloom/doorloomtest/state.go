package doorloomtest

// Property is a copy of a property.
type Property struct {
	// ID is the property's doorloom_id. Ids count from 1.
	ID int64
	// ExternalID is the integrator's own id for it.
	ExternalID string
	// Name is its display name.
	Name string
	// Units are the external ids of the units that are not deleted.
	Units []string
}

// Booking is a copy of a booking.
type Booking struct {
	// ID is Doorloom's id. Ids count from 1.
	ID int64
	// ExternalID is its external_booking_id, which a staff booking lacks.
	ExternalID string
	// PropertyID is the id of its property.
	PropertyID int64
	// Revision is 1 at first, and rises with each change.
	Revision int64
	// Status is "confirmed" unless its writer gave another, or "cancelled".
	Status string
	// CheckIn is its first night, and CheckOut the day after its last.
	CheckIn, CheckOut string
}

// Properties returns every property, in order of id.
func (s *Server) Properties() []Property {
	s.lock()
	defer s.mu.Unlock()
	return snapshots(s.properties, (*property).snapshot)
}

// Bookings returns every booking, cancelled ones included, in order of id.
func (s *Server) Bookings() []Booking {
	s.lock()
	defer s.mu.Unlock()
	return snapshots(s.bookings, (*booking).snapshot)
}

// Availability returns a property's free units now, by date, for each night
// that an availability.changed has covered or an open burst will cover. That is
// what a mirror holds once it has caught up. It is nil for an unknown property.
func (s *Server) Availability(propertyID int64) map[string]int {
	return calendar(s, propertyID, availabilityChanged, func(p *property, night day) int { return p.available(night, nil) })
}

// Rates is like [Server.Availability], for the base prices of rates.changed.
func (s *Server) Rates(propertyID int64) map[string]string {
	return calendar(s, propertyID, ratesChanged, func(p *property, night day) string { return p.price(night).String() })
}

// Restrictions is like [Server.Availability], for restrictions.changed.
func (s *Server) Restrictions(propertyID int64) map[string]Restriction {
	return calendar(s, propertyID, restrictionsChanged, (*property).restriction)
}

func calendar[T any](s *Server, propertyID int64, t eventType, read func(*property, day) T) map[string]T {
	s.lock()
	defer s.mu.Unlock()
	p := byID(s.properties, propertyID)
	if p == nil {
		return nil
	}
	values := map[string]T{}
	for night := range p.knownNights(t) {
		values[night.String()] = read(p, night)
	}
	return values
}

func snapshots[T, Copy any](items []T, snapshot func(T) Copy) []Copy {
	list := make([]Copy, len(items))
	for i, item := range items {
		list[i] = snapshot(item)
	}
	return list
}

func (p *property) snapshot() Property {
	units := snapshots(p.activeUnits(), func(u *unit) string { return u.externalID })
	return Property{ID: p.id, ExternalID: p.externalID, Name: p.name, Units: units}
}

func (b *booking) snapshot() Booking {
	d := b.details
	snapshot := Booking{ID: b.id, PropertyID: b.property.id, Revision: b.revision, Status: d.Status, CheckIn: d.CheckIn, CheckOut: d.CheckOut}
	if d.ExternalID != nil {
		snapshot.ExternalID = *d.ExternalID
	}
	return snapshot
}
