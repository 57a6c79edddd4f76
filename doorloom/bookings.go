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

// Booking is a booking as Doorloom gives it. In the reply to a write, any field but
// ID is zero if it is missing or cannot be read; Raw has it as it was sent.
type Booking struct {
	ID int64 `json:"id"`
	// Revision rises with every change. It is 0 if an event, or the reply to a write, lacks it.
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
	type fields BookingParams
	body := struct {
		fields
		Property property `json:"property,omitzero"`
	}{fields(params), property{params.PropertyExternalID}}
	body.PropertyExternalID, body.Extra = "", nil
	return withBody(req, &body, params.Extra)
}

// Get reads a booking.
func (s *Bookings) Get(ctx context.Context, id int64, opts ...CallOption) (Booking, error) {
	return fetch(ctx, s.client, getBookingRequest(id), opts, wholeBookingReader(id))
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
	body := patch
	body.IfRevision, body.Extra = Opt[int64]{}, nil
	return withBody(req, &body, patch.Extra)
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

// bookingReader reads the reply to a write of the booking with this id, or 0 if only
// the reply can give it. The write is done, so a field that cannot be read stays zero.
func bookingReader(id int64) func(body []byte) (Booking, error) {
	return underData(func(raw []byte) (Booking, error) {
		booking := Booking{Raw: raw}
		err := cmp.Or(
			wire.Salvage(raw, func(r *wire.Reader) { booking.read(r, 0) }),
			wire.DecodeMember(raw, "id", &booking.ID),
		)
		switch {
		case err != nil:
			return booking, err
		case booking.ID == 0 && (id == 0 || wire.Lookup(raw, "revision") == nil):
			return booking, errors.New("the booking has no id")
		}
		return booking.withID(id)
	})
}

// wholeBookingReader reads the reply to a read, every field of which matters.
func wholeBookingReader(id int64) func(body []byte) (Booking, error) {
	return underData(func(raw []byte) (Booking, error) {
		booking := Booking{Raw: raw}
		if err := wire.Walk(raw, func(r *wire.Reader) { booking.read(r, 0) }); err != nil {
			return booking, err
		}
		var revision Opt[int64]
		wire.Find(raw, &revision, "revision")
		if revision.IsZero() {
			return booking, errors.New("the booking has no revision")
		}
		return booking.withID(id)
	})
}

// withID fills in the id that was asked for, if any, and refuses another booking.
func (b *Booking) withID(id int64) (Booking, error) {
	b.ID = cmp.Or(b.ID, id)
	if id != 0 && b.ID != id {
		return Booking{}, fmt.Errorf("asked for booking %d, but got %d", id, b.ID)
	}
	return *b, nil
}
