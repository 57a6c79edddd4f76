// Package transport makes one API call: authentication, the idempotency key,
// retries, limits, errors and logging. A vendor says how its replies are read.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-cleanhttp"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

// Config holds the caller's settings and the vendor's rules.
type Config struct {
	Vendor     string
	APIKey     string
	BaseURL    string
	HTTPClient *http.Client
	Retry      kit.RetryPolicy
	Limiter    kit.Limiter
	Logger     *slog.Logger
	Clock      kit.Clock
	Observer   kit.Observer

	// Authorize replaces the bearer header.
	Authorize func(header http.Header, apiKey string)
	// RateLimitMayWork treats a 429 as a reply that may follow work.
	RateLimitMayWork bool
	// TakesKeys says that the vendor's idempotency header is the SDK's to set.
	TakesKeys bool
	// SettingHints is [Request.SettingHints] for every request.
	SettingHints map[int]string
	// Classify reads a reply that is not a success.
	Classify func(Reply) Verdict
}

// Reply is one whole reply.
type Reply struct {
	Status   int
	Header   http.Header
	Body     []byte
	Replayed bool
}

// Verdict is what a vendor makes of a reply that is not a success.
type Verdict struct {
	Code, Message string
	// Err is the vendor's typed error, if it has one for this reply.
	Err error
	// KeyState is what the reply proves of the request's idempotency key.
	KeyState KeyState
}

// KeyState is what is known of every request made under one idempotency key.
type KeyState int

const (
	// KeyUnknown says nothing of earlier requests.
	KeyUnknown KeyState = iota
	// KeyRefused proves that no request under the key did any work.
	KeyRefused
	// KeyRunning says that an earlier request is still running.
	KeyRunning
	// KeySpent says that the key did no work and never will, though a new one may.
	KeySpent
	// KeyTaken says that a different request used the key, to an unknown end.
	KeyTaken
)

// Client makes calls to one vendor, as one account. It is safe for concurrent use.
type Client struct {
	cfg  Config
	base *url.URL
	loop *retryablehttp.Client
	hold latestHold
	// Only these two hold the credential, because fmt cannot look inside a func.
	addHeaders func(to http.Header)
	redact     func(text string) string
}

// sharedTransport keeps enough idle connections that a busy caller opens no new ones.
var sharedTransport = sync.OnceValue(func() *http.Transport {
	t := cleanhttp.DefaultPooledTransport()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 256
	// An attempt's time-out leaves an HTTP/2 connection open. Without pings, every
	// retry would go down one that has silently died.
	t.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 10 * time.Second}
	return t
})

// New checks cfg and fills in its defaults.
func New(cfg Config) (*Client, error) {
	key := strings.TrimSpace(cfg.APIKey)
	if key == "" || !printable(key) {
		return nil, errors.New("APIKey is empty or is not printable ASCII")
	}
	base, err := parseBase(cfg.BaseURL)
	if err != nil {
		return nil, err
	}
	r := &cfg.Retry
	if r.MaxAttempts < 0 || min(r.MinWait, r.MaxWait, r.AttemptTimeout, r.Timeout) < 0 {
		return nil, errors.New("a field of Retry is negative")
	}
	r.MaxAttempts = cmp.Or(r.MaxAttempts, 8)
	r.MinWait = cmp.Or(r.MinWait, 200*time.Millisecond)
	r.MaxWait = cmp.Or(r.MaxWait, max(r.MinWait, 10*time.Second))
	r.AttemptTimeout = cmp.Or(r.AttemptTimeout, 30*time.Second)
	r.Timeout = cmp.Or(r.Timeout, 2*time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Clock = timing.OrSystem(cfg.Clock)
	cfg.APIKey = ""

	header := http.Header{"Accept": {"application/json"}, "User-Agent": {"oncekit"}}
	if cfg.Authorize != nil {
		cfg.Authorize(header, key)
	} else {
		header.Set("Authorization", "Bearer "+key)
	}
	return &Client{
		cfg: cfg, base: base, loop: newLoop(cfg.HTTPClient),
		addHeaders: func(to http.Header) { maps.Copy(to, header) },
		redact:     func(text string) string { return strings.ReplaceAll(text, key, hidden) },
	}, nil
}

// newLoop hands every decision of the retry loop to the call in the request's
// context. The call also does the waiting, so that it follows the caller's Clock.
func newLoop(callers *http.Client) *retryablehttp.Client {
	client := *cmp.Or(callers, &http.Client{Transport: sharedTransport()})
	client.Transport = attempter{cmp.Or(client.Transport, http.DefaultTransport)}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &retryablehttp.Client{
		HTTPClient: &client,
		RetryMax:   math.MaxInt,
		CheckRetry: func(ctx context.Context, _ *http.Response, _ error) (bool, error) {
			return callIn(ctx).judge(ctx), nil
		},
		Backoff:      func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 },
		PrepareRetry: func(req *http.Request) error { return callIn(req.Context()).prepare(req) },
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
}

// parseBase never quotes the URL, which may hold a credential.
func parseBase(raw string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimRight(strings.TrimSpace(raw), "/"))
	switch {
	case raw == "":
		return nil, errors.New("BaseURL is required")
	case err != nil || base.Host == "" || (base.Scheme != "https" && base.Scheme != "http"):
		return nil, errors.New("BaseURL is not an absolute https URL")
	case base.User != nil || base.RawQuery != "" || base.Fragment != "":
		return nil, errors.New("BaseURL may not hold a user, a query or a fragment")
	case base.Scheme == "http" && !loopback(base.Hostname()):
		return nil, errors.New("BaseURL must use https, except on loopback")
	}
	return base, nil
}

func loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && addr.IsLoopback())
}

// Describe prints a vendor's Config without its credential.
func Describe(f fmt.State, baseURL string, retry kit.RetryPolicy) {
	shown := ""
	if base, err := parseBase(baseURL); err == nil {
		shown = base.String()
	}
	_, _ = fmt.Fprintf(f, "{APIKey:%s BaseURL:%s Retry:%+v}", hidden, shown, retry)
}
