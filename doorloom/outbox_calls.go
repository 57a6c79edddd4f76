package doorloom

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/oncekit/oncekit/internal/outbox"
	"github.com/oncekit/oncekit/internal/transport"
)

// Call is the request of a [Write]. It is checked and encoded by [Outbox.Queue].
type Call struct {
	draft func(outbox.Sender) outbox.Draft
}

// BookingRef names a booking by Doorloom's ID, by your ExternalID, or by both. An ExternalID
// alone serves for a booking whose create was queued in the same outbox, sent or not.
type BookingRef struct {
	ID         int64
	ExternalID string
}

// subject is a kind of thing that the outbox writes. It remembers each one's id under its
// external name, which is also its lane, and that name under its own.
type subject string

const (
	bookingSubject  subject = "booking"
	propertySubject subject = "property"
)

func (s subject) externalName(externalID string) string {
	if externalID == "" {
		return ""
	}
	return string(s) + "/" + externalID
}

func (s subject) ownName(id int64) string { return string(s) + "#" + strconv.FormatInt(id, 10) }

func (s subject) create(externalID string, build func() transport.Request) Call {
	return Call{func(outbox.Sender) outbox.Draft {
		return outbox.Draft{Request: build(), Lane: s.externalName(externalID)}
	}}
}

func (s subject) change(id int64, externalID string, build func(id int64) transport.Request) Call {
	return Call{func(outbox.Sender) outbox.Draft {
		const standIn = 1
		d := outbox.Draft{Request: build(cmp.Or(id, standIn)), Lane: s.externalName(externalID)}
		switch {
		case id != 0:
			d.Lane, d.LaneName = cmp.Or(d.Lane, s.ownName(id)), s.ownName(id)
		case externalID != "":
			d.Subject = d.Lane
		default:
			d.Invalid = errors.New("the " + string(s) + " has neither an ID nor an ExternalID")
		}
		return d
	}}
}

// CreateBooking is [Bookings.Create] for an outbox.
func CreateBooking(params BookingParams) Call {
	return bookingSubject.create(params.ExternalID, func() transport.Request { return createBookingRequest(params) })
}

// UpdateBooking is [Bookings.Update] for an outbox. After a lost reply the outbox reads the
// booking, and sends the patch again unless the booking shows all of it.
func UpdateBooking(ref BookingRef, patch BookingPatch) Call {
	return bookingSubject.change(ref.ID, ref.ExternalID, func(id int64) transport.Request { return updateBookingRequest(id, patch) })
}

// CancelBooking is [Bookings.Cancel] for an outbox. After a lost reply the outbox reads the
// booking, and sends it again unless the booking is cancelled.
func CancelBooking(ref BookingRef, reason string) Call {
	return bookingSubject.change(ref.ID, ref.ExternalID, func(id int64) transport.Request { return cancelBookingRequest(id, reason) })
}

// CreateProperty is [Properties.Create] for an outbox.
func CreateProperty(params PropertyParams) Call {
	return propertySubject.create(params.ExternalID, func() transport.Request { return createPropertyRequest(params) })
}

// ReplaceProperty is [Properties.Replace] for an outbox. Its ref is read as a [BookingRef] is.
func ReplaceProperty(ref PropertyRef, params PropertyParams) Call {
	return propertySubject.change(ref.ID, ref.ExternalID, func(id int64) transport.Request { return replacePropertyRequest(id, params) })
}
