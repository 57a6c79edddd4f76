package doorloomtest

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// Config configures a [Server]. The zero value works.
type Config struct {
	// APIKey is the bearer key to accept. The default is "doorloom-test-key".
	APIKey string
	// Secret signs webhooks. The default is "doorloom-test-secret".
	Secret string
	// Clock times bursts, signatures and the daily sync. Nil is the real time.
	Clock *Clock
	// PageSize is the most rows in a page of GET /events, whatever its limit.
	// The default is 200.
	PageSize int
	// Superseded is how GET /events lists a superseded event.
	Superseded Listing
	// OnReply runs after a request's work is done and before its reply is
	// written. No lock is held, so it may block, or call any method of the
	// server but Close. The request's context ends when the server closes.
	OnReply func(*http.Request)
}

// Server is a running fake Doorloom with one integration. It is safe for
// concurrent use.
type Server struct {
	// URL is the base URL to give a client.
	URL string
	// APIKey is the bearer key to give a client.
	APIKey string
	// Secret is the webhook secret to give a receiver.
	Secret string

	api        *fake.Server
	sender     fake.Sender
	delivering chan struct{} // holds a token while Deliver runs
	clock      *Clock
	pageSize   int
	superseded Listing

	mu           sync.Mutex
	properties   []*property // by id, from 1
	byExternalID map[string]*property
	lastUnitID   int64
	bookings     []*booking // by id, from 1
	bursts       []*burst   // the open ones, oldest first
	log          eventLog
	replies      map[string]storedReply // by idempotency key
	nextSync     time.Time
}

// NewServer starts a server, which the caller must close. It panics if it
// cannot listen on loopback.
func NewServer(config Config) *Server {
	s := &Server{
		APIKey:       cmp.Or(config.APIKey, "doorloom-test-key"),
		Secret:       cmp.Or(config.Secret, "doorloom-test-secret"),
		delivering:   make(chan struct{}, 1),
		clock:        config.Clock,
		pageSize:     cmp.Or(max(config.PageSize, 0), 200),
		superseded:   config.Superseded,
		byExternalID: map[string]*property{},
		replies:      map[string]storedReply{},
	}
	s.api = fake.Start(fake.Vendor{APIKeys: []string{s.APIKey}, Handle: s.handle, Failure: failure, OnReply: config.OnReply})
	s.URL = s.api.URL()
	return s
}

// Close stops the server, ends hanging requests and waits for its goroutines.
// Its state stays readable. Closing twice is harmless.
func (s *Server) Close() {
	s.api.Close()
	s.sender.Close()
}

// lock guards every use of the state. Closing the bursts that are due here
// gives each the state it had at its deadline, with no timer.
func (s *Server) lock() {
	s.mu.Lock()
	now := s.clock.Now()
	for len(s.bursts) > 0 && now.Sub(s.bursts[0].opened) >= burstLength {
		s.closeOldestBurst()
	}
}

// byID returns the item with this id from a list whose ids count from 1.
func byID[T any](items []*T, id int64) *T {
	if id < 1 || id > int64(len(items)) {
		return nil
	}
	return items[id-1]
}
