package doorloomtest

import (
	"crypto/sha256"
	"net/http"
	"strconv"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

const syncInterval = 24 * time.Hour

type handler func(*Server, *fake.Call) (fake.Reply, error)

var routes = []struct {
	method, path string
	handle       handler
}{
	{http.MethodGet, "/me", (*Server).getMe},
	{http.MethodPost, "/properties", keyed((*Server).postProperty)},
	{http.MethodPost, "/properties/bulk", keyed((*Server).postProperties)},
	{http.MethodPut, "/properties/*", (*Server).putProperty},
	{http.MethodPost, "/bookings", keyed((*Server).postBooking)},
	{http.MethodGet, "/bookings/*", onBooking((*Server).getBooking)},
	{http.MethodPatch, "/bookings/*", onBooking((*Server).patchBooking)},
	{http.MethodPost, "/bookings/*/cancel", onBooking((*Server).postCancel)},
	{http.MethodGet, "/events", (*Server).getEvents},
	{http.MethodPost, "/sync", (*Server).postSync},
}

func (s *Server) handle(call *fake.Call) fake.Reply {
	s.lock()
	defer s.mu.Unlock()
	for _, route := range routes {
		if call.Match(route.method, route.path) {
			reply, err := route.handle(s, call)
			if err != nil {
				return refusalOf(err).reply()
			}
			return reply
		}
	}
	return failure.NotFound()
}

type storedReply struct {
	fingerprint [sha256.Size]byte
	reply       fake.Reply
}

// keyed makes a create succeed once for each Idempotency-Key.
func keyed(create handler) handler {
	return func(s *Server, call *fake.Call) (fake.Reply, error) {
		key := call.Header.Get("Idempotency-Key")
		if stored, ok := s.replies[key]; ok {
			if stored.fingerprint != call.Fingerprint() {
				return fake.Reply{}, refuse(http.StatusUnprocessableEntity, "IDEMPOTENCY_KEY_REUSED", "this key belongs to another request")
			}
			return stored.reply, nil
		}
		reply, err := create(s, call)
		if err == nil && key != "" {
			s.replies[key] = storedReply{call.Fingerprint(), reply}
		}
		return reply, err
	}
}

// pathID returns 0, which nothing has, if the path's id is not a number.
func pathID(call *fake.Call) int64 {
	id, _ := strconv.ParseInt(call.Params[0], 10, 64)
	return id
}

func (s *Server) getMe(*fake.Call) (fake.Reply, error) {
	return fake.Data(http.StatusOK, map[string]string{"name": "Test integration", "slug": "test-integration"}), nil
}

func (s *Server) postSync(*fake.Call) (fake.Reply, error) {
	now := s.clock.Now()
	if now.Before(s.nextSync) {
		return failure.RateLimited(Fault{RetryAfter: s.nextSync.Sub(now)}), nil
	}
	s.nextSync = now.Add(syncInterval)
	for _, p := range s.properties {
		s.touchAll(p, propertyChanged)
		s.touchAll(p, inventoryChanged)
		for source := range p.covered {
			for night := range p.knownNights(source) {
				for t := range p.covered {
					s.touchNight(p, t, night)
				}
			}
		}
	}
	for _, b := range s.bookings {
		s.touchBooking(b)
	}
	s.flush()
	return fake.JSON(http.StatusAccepted, fake.Object{"data": fake.Encode(fake.Object{}), "message": fake.Encode("a full sync is queued")}), nil
}
