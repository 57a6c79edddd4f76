package doorloom

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Bookings is the service behind [Client.Bookings].
type Bookings struct{ client *Client }

// Booking is a booking as Doorloom gives it. The reply to a write may hold only
// ID and Revision.
type Booking struct {
	ID int64 `json:"id"`
	// Revision rises with every change. It is 0 in an event that lacks it.
	Revision int64 `json:"revision"`
	// Origin is "partner" for the echo of your own write, and otherwise "doorloom".
	Origin     string `json:"origin,omitzero"`
	ExternalID string `json:"external_booking_id,omitzero"`
	// Status is, for example, "confirmed" or "cancelled".
	Status           string          `json:"status,omitzero"`
	CheckIn          Date            `json:"check_in,omitzero"`
	CheckOut         Date            `json:"check_out,omitzero"`
	Guest            Guest           `json:"guest,omitzero"`
	Notes            string          `json:"notes,omitzero"`
	Pricing          BookingPricing  `json:"pricing,omitzero"`
	CancellationNote string          `json:"cancellation_note,omitzero"`
	Raw              json.RawMessage `json:"-"`
}

// Create books units of one property. Nights that are taken fail with an
// [UnavailableError]. The result may hold only ID and Revision.
func (s *Bookings) Create(ctx context.Context, params BookingParams, opts ...CallOption) (Booking, error) {
	return fetch(ctx, s.client, createBookingRequest(params), opts, bookingReader(0))
}

func createBookingRequest(params BookingParams) transport.Request {
	req := newRequest(http.MethodPost, "/bookings")
	req.Keyed = true
	type property struct {
		ExternalID string `json:"external_id"`
	}
	body := struct {
		BookingParams
		Property property `json:"property,omitzero"`
	}{params, property{params.PropertyExternalID}}
	return withBody(req, &body, params.Extra)
}

// Get reads a booking.
func (s *Bookings) Get(ctx context.Context, id int64, opts ...CallOption) (Booking, error) {
	return fetch(ctx, s.client, getBookingRequest(id), opts, bookingReader(id))
}

func getBookingRequest(id int64) transport.Request {
	return withID(http.MethodGet, "/bookings/{id}", id)
}

// Update changes the fields that patch sets. It is repeated after a lost reply
// only if patch has IfRevision; a stale one fails with a [RevisionError]. The
// result may hold only ID and Revision.
func (s *Bookings) Update(ctx context.Context, id int64, patch BookingPatch, opts ...CallOption) (Booking, error) {
	return fetch(ctx, s.client, updateBookingRequest(id, patch), opts, bookingReader(id))
}

func updateBookingRequest(id int64, patch BookingPatch) transport.Request {
	req := withID(http.MethodPatch, "/bookings/{id}", id)
	if revision, ok := patch.IfRevision.Get(); ok {
		req.Header, req.Repeatable = http.Header{"If-Match": {strconv.FormatInt(revision, 10)}}, true
	}
	return withBody(req, &patch, patch.Extra)
}

// Cancel cancels a booking. It takes no key, so it is not repeated after a lost
// reply: on [ErrOutcomeUnknown], read the booking.
func (s *Bookings) Cancel(ctx context.Context, id int64, reason string, opts ...CallOption) (Booking, error) {
	return fetch(ctx, s.client, cancelBookingRequest(id, reason), opts, bookingReader(id))
}

func cancelBookingRequest(id int64, reason string) transport.Request {
	req := withID(http.MethodPost, "/bookings/{id}/cancel", id)
	return withBody(req, &map[string]string{"reason": reason}, nil)
}

// bookingReader reads a reply about the booking with this id, or 0 if only the reply can give it.
func bookingReader(id int64) func(body []byte) (Booking, error) {
	return underData(func(raw []byte) (Booking, error) {
		var reply struct {
			Booking
			Revision Opt[int64] `json:"revision"`
		}
		err := wire.Decode(raw, &reply)
		booking := reply.Booking
		booking.ID, booking.Revision, booking.Raw = cmp.Or(booking.ID, id), reply.Revision.Or(0), raw
		switch {
		case err != nil:
		case booking.ID == 0 || reply.Revision.IsZero():
			err = errors.New("the booking has no id or no revision")
		case id != 0 && booking.ID != id:
			err = fmt.Errorf("asked for booking %d, but got %d", id, booking.ID)
		}
		return booking, err
	})
}
