package doorloom

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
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
	// Observer, if set, is told of every request, for traces and metrics.
	Observer kit.Observer `json:"-"`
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
		Retry: cfg.Retry, Limiter: cfg.Limiter, Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer,
		TakesKeys: true, Authorize: cfg.Wire.Authorize, RateLimitMayWork: cfg.Wire.RateLimitMayWork, Classify: cfg.Wire.classify,
		SettingHints: map[int]string{http.StatusUnauthorized: "Wire.Authorize"},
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
	return fetch(ctx, c, newRequest(http.MethodGet, "/me"), opts, underData(readIntegration))
}

func readIntegration(raw []byte) (Integration, error) {
	var names struct {
		Name wire.ID `json:"name"`
		Slug wire.ID `json:"slug"`
	}
	err := wire.Decode(raw, &names)
	if err == nil && names.Name == "" && names.Slug == "" {
		err = errors.New("no name or slug")
	}
	return Integration{string(names.Name), string(names.Slug), raw}, err
}

// Sync asks Doorloom to send the whole state again as events. Doorloom allows
// one in 24 hours, so the SDK never calls it by itself.
func (c *Client) Sync(ctx context.Context, opts ...CallOption) error {
	return c.api.Do(ctx, syncRequest(), opts)
}

func syncRequest() transport.Request { return newRequest(http.MethodPost, "/sync") }

// Do calls any endpoint. It sends no idempotency key, so only a GET or a PUT is
// repeated once it may have arrived.
//
// The path, such as "/bookings/7", may end in a query; an empty or dot segment
// is refused. Do sends body and decodes the whole reply into into, as
// encoding/json does. Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, body, into any, opts ...CallOption) error {
	req := transport.Raw(method, path, body, into)
	req.Repeatable = req.Method == http.MethodPut
	return c.api.Do(ctx, c.wire.adapt(req), opts)
}

// fetch sends req, and returns what read makes of the reply.
func fetch[T any](ctx context.Context, c *Client, req transport.Request, opts []CallOption, read func(body []byte) (T, error)) (T, error) {
	var result T
	req.Decode = func(body []byte) (err error) {
		result, err = readReply(&c.wire, req, body, read)
		return err
	}
	err := c.api.Do(ctx, c.wire.adapt(req), opts)
	return result, err
}

// newRequest returns a request for a route that has no id.
func newRequest(method, route string) transport.Request {
	return transport.Request{Method: method, Path: route, Route: route}
}

// withID returns a request for a route that holds one {id}.
func withID(method, route string, id int64) transport.Request {
	req := newRequest(method, route).WithID("the id", strconv.FormatInt(id, 10))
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
