package doolae

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/kit"
)

const defaultBaseURL = "https://api.doolae.online"

// Config configures a [Client]. Only APIKey is required. Printing it hides the key.
type Config struct {
	APIKey string `json:"-"`
	// BaseURL defaults to https://api.doolae.online. It must use https, loopback aside.
	BaseURL string
	// HTTPClient is copied, and never follows redirects. The default keeps 256
	// idle connections and obeys the proxy variables of the environment.
	HTTPClient *http.Client `json:"-"`
	Retry      RetryPolicy
	// Limiter, if set, is waited on before every request.
	Limiter Limiter `json:"-"`
	// Logger gets retries at Info and finished calls at Debug. The default is silent.
	Logger *slog.Logger `json:"-"`
	// Clock defaults to the real one.
	Clock Clock `json:"-"`
	// Observer, if set, is told of every request, for traces and metrics.
	Observer kit.Observer `json:"-"`
	// Wire replaces what the SDK assumes of DOOLAE's formats.
	Wire Wire `json:"-"`
}

// Format prints c without its key.
func (c Config) Format(f fmt.State, _ rune) { transport.Describe(f, c.BaseURL, c.Retry) }

// Client calls DOOLAE. It is safe for concurrent use.
type Client struct {
	Bills         *Bills
	MeterReadings *MeterReadings
	Tenants       *Tenants
	Rooms         *Rooms
	Properties    *Properties
	Notifications *Notifications
	Messages      *Messages

	api  *transport.Client
	wire Wire
}

// NewClient checks cfg and returns a Client. It sends nothing.
func NewClient(cfg Config) (*Client, error) {
	w := cfg.Wire.withDefaults()
	api, err := transport.New(transport.Config{
		Vendor: "doolae",
		APIKey: cfg.APIKey, BaseURL: cmp.Or(cfg.BaseURL, defaultBaseURL), HTTPClient: cfg.HTTPClient,
		Retry: cfg.Retry, Limiter: cfg.Limiter, Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer,
		TakesKeys: true, RateLimitMayWork: w.RateLimitMayWork, Classify: w.classify,
	})
	if err != nil {
		return nil, fmt.Errorf("doolae: %w", err)
	}
	c := &Client{api: api, wire: w}
	c.Bills, c.MeterReadings, c.Tenants, c.Rooms = &Bills{c}, &MeterReadings{c}, &Tenants{c}, &Rooms{c}
	c.Properties, c.Notifications, c.Messages = &Properties{c}, &Notifications{c}, &Messages{c}
	return c, nil
}

// Do calls any GET, POST, PATCH or DELETE endpoint. All but a GET carry a key.
//
// The path, such as "/v1/rooms/"+url.PathEscape(id), may end in a query; an
// empty or dot segment is refused. Do sends body and decodes the whole reply
// into into, as encoding/json does. Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, body, into any, opts ...CallOption) error {
	return c.api.Do(ctx, rawRequest(method, path, body, into), opts)
}

func rawRequest(method, path string, body, into any) transport.Request {
	req := transport.Raw(method, path, body, into)
	req.Keyed = req.Method != http.MethodGet
	if req.Method == http.MethodPut {
		req.Invalid = errors.New("DOOLAE takes no idempotency key on a PUT")
	}
	return req
}

// KeyFor derives a stable idempotency key from the caller's own ids, so that a
// rerun sends the key of the first run. Name the operation in one part, as in
// KeyFor("bill-notice", roomID, month). ("ab", "c") and ("a", "bc") differ.
//
// With no parts or an empty one it returns "", which fails the call. A key
// protects for 24 hours from its first use.
func KeyFor(parts ...string) string { return transport.KeyFor(parts...) }
