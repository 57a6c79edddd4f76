package birp

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/kit"
)

// Config configures a [Client]. APIKey and BaseURL are required. Printing it
// hides the key.
type Config struct {
	APIKey string `json:"-"`
	// BaseURL has no default. It must use https, loopback aside.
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
	// Wire replaces what the SDK assumes of BIRP's formats.
	Wire Wire `json:"-"`
}

// Format prints c without its key.
func (c Config) Format(f fmt.State, _ rune) { transport.Describe(f, c.BaseURL, c.Retry) }

// Client calls BIRP as one account; read with [Get] and [List]. It is safe for
// concurrent use.
type Client struct {
	api  *transport.Client
	wire Wire
}

// NewClient checks cfg and returns a Client. It sends nothing.
func NewClient(cfg Config) (*Client, error) {
	api, err := transport.New(transport.Config{
		Vendor: "birp",
		APIKey: cfg.APIKey, BaseURL: cfg.BaseURL, HTTPClient: cfg.HTTPClient,
		Retry: cfg.Retry, Limiter: cfg.Limiter, Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer,
		Authorize: cfg.Wire.Authorize, RateLimitMayWork: cfg.Wire.RateLimitMayWork, Classify: classify,
		SettingHints: map[int]string{http.StatusUnauthorized: "Wire.Authorize"},
	})
	if err != nil {
		return nil, fmt.Errorf("birp: %w", err)
	}
	cfg.Wire.Resources = maps.Clone(cfg.Wire.Resources)
	return &Client{api, cfg.Wire}, nil
}

// Do calls any endpoint. BIRP's idempotency scheme is not known, so no write is
// repeated once it may have arrived: it fails with [ErrOutcomeUnknown].
//
// The path, such as "/orders/"+url.PathEscape(id), may end in a query; an empty
// or dot segment is refused. Do sends body and decodes the whole reply into
// into, as encoding/json does. Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, body, into any, opts ...CallOption) error {
	return c.api.Do(ctx, transport.Raw(method, path, body, into), opts)
}

func classify(reply transport.Reply) transport.Verdict {
	failure := transport.ReadFailure(reply.Body)
	return transport.Verdict{Code: failure.Code, Message: failure.Message}
}
