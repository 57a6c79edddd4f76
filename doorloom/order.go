package doorloom

import "strconv"

// OrderKey names the [Marks] that order e: those of its booking, or of its
// property and type. Keep them apart per integration. It returns "" for an
// event that has no order, which always applies: a ping, or an unknown type
// with a window or with no property.
func OrderKey(e Event) string {
	meta := e.Meta()
	switch e := e.(type) {
	case BookingChanged:
		return bookingKey(e.Booking.ID)
	case Ping:
		return ""
	case Unknown:
		if meta.Property.ID == 0 || meta.Window != (Window{}) {
			return ""
		}
	}
	return "property/" + strconv.FormatInt(meta.Property.ID, 10) + "/" + meta.Type
}

func bookingKey(id int64) string { return "booking/" + strconv.FormatInt(id, 10) }

// Marks is the ordering state of one [OrderKey]. The zero Marks has seen
// nothing. Store it anywhere, as JSON for example, in the same transaction as
// the change that it admits.
type Marks struct {
	// Sequence is the highest that was applied.
	Sequence int64 `json:"sequence,omitzero"`
	// Nights has the sequence last applied to each night. Admit needs only the
	// nights of the event's window.
	Nights map[Date]int64 `json:"nights,omitzero"`
	// Revision is a booking's highest, applied or recorded.
	Revision int64 `json:"revision,omitzero"`
	// Unrevised is the highest sequence of a booking that was applied without a revision.
	Unrevised int64 `json:"unrevised,omitzero"`
}

// Admit returns what still applies of e, and marks it as applied. That is
// nothing for a repeated or stale event, and otherwise e itself, except that a
// late windowed event gives one event for each unbroken run of nights that
// nothing newer covers, with Window and Dates narrowed to it.
func (m *Marks) Admit(e Event) []Event {
	switch e := e.(type) {
	case AvailabilityChanged:
		return admitNights(m, &e, &e.Envelope, &e.Dates)
	case RatesChanged:
		return admitNights(m, &e, &e.Envelope, &e.Dates)
	case RestrictionsChanged:
		return admitNights(m, &e, &e.Envelope, &e.Dates)
	}
	if !m.admitWhole(e) {
		return nil
	}
	return []Event{e}
}

// RecordRevision notes the revision that your own write of a booking returned,
// so that an older event does not undo it. The write's own echo still applies.
// It returns false if that revision or a later one is already held.
func (m *Marks) RecordRevision(revision int64) bool {
	newer := revision > m.Revision
	m.Revision = max(m.Revision, revision)
	return newer
}

func (m *Marks) admitWhole(e Event) bool {
	sequence := e.Meta().Sequence
	newer := sequence > m.Sequence
	if changed, ok := e.(BookingChanged); ok {
		switch revision := changed.Booking.Revision; {
		case revision == 0 && newer:
			m.Unrevised = sequence
		case revision == 0 || revision < m.Revision || sequence <= m.Unrevised:
			return false
		case revision > m.Revision:
			m.Revision, newer = revision, true
		}
	} else if OrderKey(e) == "" {
		return true
	}
	m.Sequence = max(m.Sequence, sequence)
	return newer
}

// admitNights narrows e in place, through pointers to its fields, and returns a
// copy of it for each run.
func admitNights[E Event, N night](m *Marks, e *E, envelope *Envelope, dates *[]N) []Event {
	all, sequence := *dates, envelope.Sequence
	if m.Nights == nil {
		m.Nights = make(map[Date]int64, len(all))
	}
	envelope.Late = sequence < m.Sequence
	var runs []Event
	for start, end := 0, 0; start < len(all); start = end + 1 {
		for end = start; end < len(all) && m.Nights[all[end].date()] < sequence; end++ {
			m.Nights[all[end].date()] = sequence
		}
		if end > start {
			*dates, envelope.Window = all[start:end:end], Window{all[start].date(), all[end-1].date()}
			runs = append(runs, *e)
			m.Sequence = max(m.Sequence, sequence)
		}
	}
	return runs
}
