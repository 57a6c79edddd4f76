package transport

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/oncekit/oncekit/kit"
)

// framingHeaders say how a message travels. Set by hand, they are ignored, fail the
// request, or leave the reply to a write that succeeded compressed or cut.
var framingHeaders = []string{
	"Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Expect", "Host", "Keep-Alive",
	"Proxy-Connection", "Range", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// Options are the settings of one call.
type Options struct {
	key      string
	ownKey   bool
	header   http.Header
	response *kit.Response
	single   bool
	keyState *KeyState
}

// Option changes one call.
type Option func(*Options)

// WithKey sets the idempotency key.
func WithKey(key string) Option {
	return func(o *Options) { o.key, o.ownKey = key, true }
}

// WithHeader adds a request header.
func WithHeader(name, value string) Option {
	return func(o *Options) {
		if o.header == nil {
			o.header = http.Header{}
		}
		o.header.Add(name, value)
	}
}

// WithResponse fills r when the call ends, in success or not.
func WithResponse(r *kit.Response) Option { return func(o *Options) { o.response = r } }

// WithSingleAttempt makes at most one request, under the key that it was given,
// and waits for nothing but the Limiter. It fills state, which may be nil, with what
// the reply proves of that key. After [KeySpent] the caller goes on with [Successor].
func WithSingleAttempt(state *KeyState) Option {
	return func(o *Options) { o.single, o.keyState = true, state }
}

func (o *Options) apply(opts []Option) {
	for _, opt := range opts {
		if opt != nil {
			opt(o)
		}
	}
}

func (o *Options) check(keyed, vendorTakesKeys bool) error {
	for name, values := range o.header {
		if name == "" || !printable(name) || strings.ContainsAny(name, ` "(),/:;<=>?@[\]{}`) {
			return fmt.Errorf("%q is not a header name", name)
		}
		if !printable(strings.Join(values, "")) {
			return fmt.Errorf("header %s is not printable ASCII", name)
		}
		if slices.Contains(framingHeaders, name) {
			return fmt.Errorf("header %s cannot be set: it belongs to the HTTP transport", name)
		}
		if vendorTakesKeys && slices.Contains(keyHeaders, name) {
			return fmt.Errorf("header %s cannot be set: use WithKey", name)
		}
	}
	switch {
	case !o.ownKey:
		return nil
	case !keyed:
		return errors.New("this call takes no idempotency key")
	}
	return checkKey(o.key)
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' })
}
