package doorloom

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Config configures a [Client]. Only APIKey is required. Printing it hides the key.
type Config struct {
	APIKey string `json:"-"`
	// BaseURL defaults to https://doorloom.com/api/integrations/v1. It must use
	// https, loopback aside.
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
	// Wire replaces what the SDK assumes of Doorloom's formats.
	Wire Wire `json:"-"`
}

// Format prints c without its key.
func (c Config) Format(f fmt.State, _ rune) { transport.Describe(f, c.BaseURL, c.Retry) }

// Client calls Doorloom as one integration. It is safe for concurrent use.
type Client struct {
	Properties *Properties
	Bookings   *Bookings
	Events     *Events

	api  *transport.Client
	wire Wire
}

// NewClient checks cfg and returns a Client. It sends nothing.
func NewClient(cfg Config) (*Client, error) {
	api, err := transport.New(transport.Config{
		Vendor: "doorloom",
		APIKey: cfg.APIKey, BaseURL: cmp.Or(cfg.BaseURL, defaultBaseURL), HTTPClient: cfg.HTTPClient,
		Retry: cfg.Retry, Limiter: cfg.Limiter, Logger: cfg.Logger, Clock: cfg.Clock,
		TakesKeys: true, Authorize: cfg.Wire.Authorize, RateLimitMayWork: cfg.Wire.RateLimitMayWork, Classify: cfg.Wire.classify,
		Suspects: map[int]string{http.StatusUnauthorized: "Wire.Authorize"},
	})
	if err != nil {
		return nil, fmt.Errorf("doorloom: %w", err)
	}
	c := &Client{api: api, wire: cfg.Wire}
	c.Properties, c.Bookings, c.Events = &Properties{c}, &Bookings{c}, &Events{c}
	return c, nil
}

// Integration is the owner of an API key.
type Integration struct {
	Name string          `json:"name"`
	Slug string          `json:"slug"`
	Raw  json.RawMessage `json:"-"`
}

// Me returns the integration that the key belongs to.
func (c *Client) Me(ctx context.Context, opts ...CallOption) (Integration, error) {
	return fetch(ctx, c, transport.Request{Method: http.MethodGet, Path: "/me"}, opts, func(raw []byte) (Integration, error) {
		me := Integration{Raw: raw}
		err := wire.Decode(raw, &me)
		if err == nil && me.Name == "" && me.Slug == "" {
			err = errors.New("no name or slug")
		}
		return me, err
	})
}

// Sync asks Doorloom to send the whole state again as events. Doorloom allows
// one in 24 hours, so the SDK never calls it by itself.
func (c *Client) Sync(ctx context.Context, opts ...CallOption) error {
	return c.api.Do(ctx, transport.Request{Method: http.MethodPost, Path: "/sync"}, opts)
}

// Do calls any endpoint. It sends no idempotency key, so only a GET or a PUT is
// repeated once it may have arrived.
//
// The path, such as "/bookings/7", may end in a query; an empty or dot segment
// is refused. Do sends body and decodes the whole reply into into, as
// encoding/json does. Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, body, into any, opts ...CallOption) error {
	req := transport.Raw(method, path, body, into)
	req.Repeatable = req.Method == http.MethodPut && !c.wire.UnsafePUT
	return c.api.Do(ctx, req, opts)
}

// call runs req, and reads its reply through Wire.RewriteReply.
func (c *Client) call(ctx context.Context, req transport.Request, opts []CallOption, read func(body []byte) error) error {
	path, _, _ := strings.Cut(req.Path, "?")
	req.Keyed = req.Keyed && !c.wire.NoIdempotency
	req.Decode = c.wire.reader(req.Method, path, read)
	return c.api.Do(ctx, req, opts)
}

// fetch runs req, and returns what read makes of the reply's data.
func fetch[T any](ctx context.Context, c *Client, req transport.Request, opts []CallOption, read func(raw []byte) (T, error)) (T, error) {
	var result T
	err := c.call(ctx, req, opts, data(func(raw []byte) error {
		found, err := read(raw)
		if err == nil {
			result = found
		}
		return err
	}))
	return result, err
}

// withID returns a request for the resource at format, which holds one %d.
func withID(method, format string, id int64) transport.Request {
	req := transport.Request{Method: method, Path: fmt.Sprintf(format, id)}
	if id <= 0 {
		req.Invalid = errors.New("the id is not positive")
	}
	return req
}

// withBody gives req the JSON of params and extra.
func withBody[T any](req transport.Request, params *T, extra any) transport.Request {
	if req.Invalid == nil {
		req.Body, req.Invalid = wire.Encode(params, extra)
	}
	return req
}
