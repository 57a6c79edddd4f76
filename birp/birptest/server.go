package birptest

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// Config configures a [Server]. The zero value works.
type Config struct {
	// APIKey is the bearer key to accept. The default is "birp-test-key".
	APIKey string
	// Secret signs webhooks. The default is "birp-test-secret".
	Secret string
	// Clock gives updated_at, occurred_at and the time of signatures. Nil is
	// the real time. Changes tie unless the clock advances between them.
	Clock *Clock
	// Precision is what updated_at and occurred_at are rounded down to. The
	// default is a millisecond; a second makes ties common.
	Precision time.Duration
	// APIPrecision rounds updated_at down further in reads and lists, but not in
	// events, as when the two are written by different code.
	APIPrecision time.Duration
	// Skew is how far updated_at runs ahead of occurred_at, or behind if it is
	// negative, as when two clocks give them.
	Skew time.Duration
	// PageSize is the most records in a page. The default is 100.
	PageSize int
	// OffsetPaging makes a cursor count rows, so that a list skips a row when an
	// earlier one is deleted between two pages.
	OffsetPaging bool
	// Resources adds resources, or moves the usual ones, by name and path:
	// {"customer": "/customers"}.
	Resources map[string]string
	// Wrapped puts a record that is read by id under "data". By default it is
	// bare.
	Wrapped bool
	// OnReply runs after a reply has been built from the records and before it
	// is written, so it can make a read slow or stale. No lock is held, so it
	// may block, or call any method of the server but Close. The request's
	// context ends when the server closes.
	OnReply func(*http.Request)
}

// Server is a running fake BIRP with one account. It is safe for concurrent use.
type Server struct {
	// URL is the base URL to give a client.
	URL string
	// APIKey is the bearer key to give a client.
	APIKey string
	// Secret is the webhook secret to give a receiver.
	Secret string

	api       *fake.Server
	sender    fake.Sender
	clock     *Clock
	precision time.Duration
	pageSize  int
	envelope  bool

	apiPrecision, skew time.Duration
	offsetPaging       bool

	mu        sync.Mutex
	resources map[string]*table // by name; the map itself never changes
	changes   []change          // not yet gone out
	events    []Event           // gone out
	settled   int               // no event before this index is pending
	pending   map[string]bool   // by event id
}

const stockLevel = "stock_level"

// NewServer starts a server, which the caller must close. It panics if it
// cannot listen on loopback.
func NewServer(config Config) *Server {
	s := &Server{
		APIKey:    cmp.Or(config.APIKey, "birp-test-key"),
		Secret:    cmp.Or(config.Secret, "birp-test-secret"),
		clock:     config.Clock,
		precision: cmp.Or(config.Precision, time.Millisecond),
		pageSize:  cmp.Or(max(config.PageSize, 0), 100),
		envelope:  config.Wrapped,
		resources: map[string]*table{},
		pending:   map[string]bool{},

		apiPrecision: config.APIPrecision,
		skew:         config.Skew,
		offsetPaging: config.OffsetPaging,
	}
	paths := map[string]string{"product": "/products", "category": "/categories", "order": "/orders", stockLevel: "/stock-levels"}
	maps.Copy(paths, config.Resources)
	for name, path := range paths {
		s.resources[name] = &table{name: name, path: "/" + strings.Trim(path, "/"), byID: map[string]*record{}}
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

func (s *Server) now() time.Time { return s.clock.Now().UTC().Truncate(s.precision) }
