package doorloomtest

import (
	"encoding/json"
	"maps"
	"net/http"
	"strconv"

	"github.com/oncekit/oncekit/internal/fake"
)

// onBooking looks up the booking that the path names.
func onBooking(handle func(*Server, *fake.Call, *booking) (fake.Reply, error)) handler {
	return func(s *Server, call *fake.Call) (fake.Reply, error) {
		b := byID(s.bookings, pathID(call))
		if b == nil {
			return failure.NotFound(), nil
		}
		return handle(s, call, b)
	}
}

// receipt holds no more than Doorloom is known to answer a write with.
func (b *booking) receipt(status int) fake.Reply {
	return fake.Data(status, map[string]int64{"id": b.id, "revision": b.revision})
}

func (s *Server) postBooking(call *fake.Call) (fake.Reply, error) {
	var request struct {
		bookingDetails
		Property propertyRef `json:"property"`
	}
	if err := json.Unmarshal(call.Body, &request); err != nil {
		return fake.Reply{}, err
	}
	p := s.byExternalID[request.Property.ExternalID]
	if p == nil {
		return fake.Reply{}, invalidField("property", "no property has this external_id")
	}
	b, err := s.createBooking(p, request.bookingDetails, originPartner)
	if err != nil {
		return fake.Reply{}, err
	}
	return b.receipt(http.StatusCreated), nil
}

func (s *Server) getBooking(_ *fake.Call, b *booking) (fake.Reply, error) {
	return fake.Data(http.StatusOK, b.payload()), nil
}

func (s *Server) patchBooking(call *fake.Call, b *booking) (fake.Reply, error) {
	if match := call.Header.Get("If-Match"); match != "" && match != strconv.FormatInt(b.revision, 10) {
		return fake.Reply{}, refuse(http.StatusPreconditionFailed, "REVISION_MISMATCH", "the booking has another revision").
			with("current_revision", fake.Encode(b.revision))
	}
	details, err := b.details.patched(call.Body)
	if err != nil {
		return fake.Reply{}, err
	}
	if err := s.writeBooking(b, details, originPartner); err != nil {
		return fake.Reply{}, err
	}
	return b.receipt(http.StatusOK), nil
}

// patched returns d with the top-level fields of body in place of its own.
func (d bookingDetails) patched(body []byte) (bookingDetails, error) {
	changes, err := fake.ParseObject(body)
	if err != nil {
		return d, err
	}
	for _, name := range []string{"external_booking_id", "property", "source"} {
		if _, ok := changes[name]; ok {
			return d, invalidField(name, name+" cannot be changed")
		}
	}
	fields, err := fake.ParseObject(fake.Encode(d))
	if err != nil {
		return d, err
	}
	maps.Copy(fields, changes)
	var patched bookingDetails
	err = json.Unmarshal(fake.Encode(fields), &patched)
	return patched, err
}

func (s *Server) postCancel(call *fake.Call, b *booking) (fake.Reply, error) {
	var request struct {
		Reason *string `json:"reason"`
	}
	if len(call.Body) > 0 {
		if err := json.Unmarshal(call.Body, &request); err != nil {
			return fake.Reply{}, err
		}
	}
	if err := s.cancelBooking(b, request.Reason, originPartner); err != nil {
		return fake.Reply{}, err
	}
	return fake.Data(http.StatusOK, map[string]int64{"revision": b.revision}), nil
}
