package doorloom

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/oncekit/oncekit/internal/outbox"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// sender implements [outbox.Sender].
type sender struct{ *Client }

func (a Account) sender() outbox.Sender {
	if a.Client == nil {
		return nil
	}
	return sender{a.Client}
}

// The types of write that are not a booking's update or cancel.
const (
	createBookingType   = "POST /bookings"
	createPropertyType  = "POST /properties"
	replacePropertyType = "PUT /properties/{id}"
)

func (s sender) Protection(r *store.Request) outbox.Protection {
	p := outbox.Protection{Flight: s.api.AttemptTimeout()}
	switch r.Type {
	case createBookingType:
		p.Key = !s.wire.NoIdempotency
	case createPropertyType:
		p.Key, p.Lasting = !s.wire.NoIdempotency, textOf(r.Body, "external_id") != ""
	case replacePropertyType:
		p.Lasting = !s.wire.UnsafePUT
	default:
		p.Lasting = true
	}
	return p
}

func textOf(body []byte, field string) string {
	var text wire.ID
	wire.Find(body, &text, field)
	return string(text)
}

// pathID returns the id in a request's path, or 0.
func pathID(req transport.Request) int64 {
	_, rest, _ := strings.Cut(strings.TrimPrefix(req.Path, "/"), "/")
	text, _, _ := strings.Cut(rest, "/")
	id, _ := strconv.ParseInt(text, 10, 64)
	return id
}

func (s sender) Send(ctx context.Context, t outbox.Try) outbox.Answer {
	if t.Subject != "" && t.Known == "" {
		return outbox.Answer{Verdict: outbox.Refused, Err: ErrNotCreated}
	}
	req := outbox.Restore(&t.Request, t.Known)
	req.Keyed = s.Protection(&t.Request).Key
	switch t.Type {
	case createBookingType:
		return s.createBooking(ctx, t, req)
	case createPropertyType:
		return s.createProperty(ctx, t, req)
	case replacePropertyType:
		a, _ := outbox.Attempt(ctx, s.api, req, "")
		a.Reply.Unsure = t.Unsure
		return a
	}
	return s.changeBooking(ctx, t, req)
}

// attempt sends req once, and returns what read makes of a success.
func attempt[T any](ctx context.Context, s sender, req transport.Request, key string, read func([]byte) (T, error)) (result T, a outbox.Answer) {
	req.Decode = func(body []byte) (err error) {
		result, err = readReply(&s.wire, req, body, read)
		return err
	}
	a, _ = outbox.Attempt(ctx, s.api, req, key)
	return result, a
}

// names returns what to remember of something that was created, if it has both ids.
func (s subject) names(id int64, externalID string) []store.Name {
	name := s.externalName(externalID)
	if id == 0 || outbox.CheckName("name", name) != nil {
		return nil
	}
	return []store.Name{{Name: name, Value: strconv.FormatInt(id, 10)}, {Name: s.ownName(id), Value: name}}
}

func (s sender) createBooking(ctx context.Context, t outbox.Try, req transport.Request) outbox.Answer {
	booking, a := attempt(ctx, s, req, t.Key, bookingReader(0))
	a.Reply.Unsure, a.Learned = t.Unsure, bookingSubject.names(booking.ID, textOf(req.Body, "external_booking_id"))
	return a
}

func (s sender) createProperty(ctx context.Context, t outbox.Try, req transport.Request) outbox.Answer {
	property, a := attempt(ctx, s, req, t.Key, underData(readProperty))
	if exists, ok := errors.AsType[*ExistsError](a.Err); ok && a.Verdict == outbox.Refused && t.Unsure {
		property.ID, a.Verdict, a.Err, a.Reply.Existed = exists.ExistingID, outbox.Sent, nil, true
	}
	a.Reply.Unsure, a.Learned = t.Unsure, propertySubject.names(property.ID, textOf(req.Body, "external_id"))
	return a
}

// changeBooking has no key to rely on. If an earlier try may have run, it reads the booking
// first, and again after a refusal, as that try may have landed in between.
func (s sender) changeBooking(ctx context.Context, t outbox.Try, req transport.Request) outbox.Answer {
	if t.Unsure {
		if seen, a := s.readBack(ctx, req); seen == shown || a.Verdict == outbox.Outage {
			return a
		}
	}
	_, sent := attempt(ctx, s, req, "", bookingReader(pathID(req)))
	if sent.Verdict != outbox.Refused || !t.Unsure {
		return sent
	}
	seen, a := s.readBack(ctx, req)
	if seen == shown || a.Verdict == outbox.Outage {
		return a
	}
	if seen == hidden && sent.Reply.Status == http.StatusPreconditionFailed {
		sent.Verdict = outbox.Unknowable
	}
	return sent
}

// readBack reports whether the booking shows the change that req makes. If so, its answer is the write's.
func (s sender) readBack(ctx context.Context, req transport.Request) (sighting, outbox.Answer) {
	booking, a := attempt(ctx, s, getBookingRequest(pathID(req)), "", bookingReader(pathID(req)))
	a.Reply.Read = true
	switch {
	case a.Verdict != outbox.Sent:
		return hidden, a
	case req.Method != http.MethodPatch && booking.Status == "cancelled":
		return shown, a
	case req.Method != http.MethodPatch, req.Header.Get("If-Match") == strconv.FormatInt(booking.Revision, 10):
		return contradicted, a
	}
	return sight(req.Body, booking.Raw), a
}

func readResult(r *outbox.Result) (result Result, err error) {
	s, req := r.Sender.(sender), outbox.Restore(&r.Request, r.Known)
	result = Result{Account: r.Account, ID: r.ID, Existed: r.Existed, Confirmed: r.Confirmed}
	switch {
	case r.Refused && r.Status == 0:
		result.Err = ErrNotCreated
	case r.Refused:
		result.Err = r.Failure(s.api, req)
	case r.Type == replacePropertyType:
		result.Property.ID = pathID(req)
	case r.Confirmed:
	case r.Existed:
		if exists, ok := errors.AsType[*ExistsError](r.Failure(s.api, req)); ok {
			result.Property.ID = exists.ExistingID
		}
	case r.Type == createPropertyType:
		result.Property, err = readReply(&s.wire, req, r.Reply.Body, underData(readProperty))
	default:
		if r.Read {
			req = getBookingRequest(pathID(req))
		}
		result.Booking, err = readReply(&s.wire, req, r.Reply.Body, bookingReader(pathID(req)))
	}
	return result, err
}
