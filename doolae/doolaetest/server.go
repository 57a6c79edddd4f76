package doolaetest

import (
	"cmp"
	"net/http"
	"sync"

	"github.com/oncekit/oncekit/internal/fake"
)

// Config configures a [Server]. The zero value works.
type Config struct {
	// APIKey is the bearer key to accept. The default is "doolae-test-key".
	APIKey string
	// OtherAPIKeys are further accounts, each with its own idempotency keys,
	// natural keys and records.
	OtherAPIKeys []string
	// Clock times the 24 hours and the 60 seconds. Nil is the real time.
	Clock *Clock
	// Wrapped puts each returned object under "data". By default it is bare.
	Wrapped bool
	// OnReply runs after a request's work is done and before its reply is
	// written. No lock is held, so it may block, or call any method of the
	// server but Close. The request's context ends when the server closes.
	OnReply func(*http.Request)
}

// Server is a running fake DOOLAE. It is safe for concurrent use.
type Server struct {
	// URL is the base URL to give a client. It does not include /v1.
	URL string
	// APIKey is the bearer key to give a client.
	APIKey string

	api      *fake.Server
	clock    *Clock
	envelope bool

	mu      sync.Mutex
	keys    map[scopedKey]*keyUse
	objects map[string]*object // by id
	created []*object          // oldest first, deleted ones included
	taken   map[naturalKey]*object
	refused map[string]bool // by room id
}

var failure fake.FailureFunc = fake.NestedFailure

// NewServer starts a server, which the caller must close. It panics if it
// cannot listen on loopback.
func NewServer(config Config) *Server {
	s := &Server{
		APIKey:   cmp.Or(config.APIKey, "doolae-test-key"),
		clock:    config.Clock,
		envelope: config.Wrapped,
		keys:     map[scopedKey]*keyUse{},
		objects:  map[string]*object{},
		taken:    map[naturalKey]*object{},
		refused:  map[string]bool{},
	}
	s.api = fake.Start(fake.Vendor{
		APIKeys: append([]string{s.APIKey}, config.OtherAPIKeys...),
		Handle:  s.handle,
		Failure: failure,
		OnReply: config.OnReply,
	})
	s.URL = s.api.URL()
	return s
}

// Close stops the server, ends hanging requests and waits for its goroutines.
// Its state stays readable. Closing twice is harmless.
func (s *Server) Close() { s.api.Close() }
