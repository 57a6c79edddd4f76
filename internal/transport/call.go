package transport

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// call is the state of one operation across its attempts.
type call struct {
	*Client
	Options
	req   Request
	start time.Time

	last     attempt
	verdict  Verdict
	attempts int
	failures int
	steps    int // along the chain of successor keys
	// doubt is set from an attempt that may have done the work until a reply settles it.
	doubt bool
	// transient is set when the last attempt failed in a way that may pass.
	transient bool
	wait      time.Duration
	// retryAt is when the last reply asked for the next attempt, if it did.
	retryAt time.Time
	// plannedHold is the account's hold that wait has allowed for.
	plannedHold *hold
	// stopped is why the call ended between attempts.
	stopped error
}

type callKey struct{}

func callIn(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// Do runs req until it succeeds, is refused, or may not be tried again.
// Every error is an [*Error].
func (c *Client) Do(ctx context.Context, req Request, opts []Option) error {
	call := &call{Client: c, req: req, start: c.cfg.Clock.Now()}
	call.apply(opts)
	err := call.run(context.WithValue(ctx, callKey{}, call))
	if call.response != nil {
		last := call.last
		*call.response = kit.Response{
			Status: last.Status, Header: last.Header, Body: last.Body, Attempts: call.attempts, Replayed: last.Replayed, Key: call.key,
		}
	}
	if call.keyState != nil {
		*call.keyState = call.verdict.KeyState
	}
	return err
}

func (c *call) run(ctx context.Context) error {
	req, err := c.build(ctx)
	if err != nil {
		return c.fail(fmt.Errorf("%w: %w", kit.ErrInvalidRequest, err))
	}
	c.transient = true
	if c.prepare(req.Request) != nil {
		return c.fail(nil)
	}
	// The outcome is read from the call, since the loop drops the last reply
	// when its context ends.
	if resp, _ := c.loop.Do(req); resp != nil {
		_ = resp.Body.Close() // stops the timer of the caller's http.Client
	}
	if c.last.err != nil || c.last.Status/100 != 2 {
		if c.stopped == nil && c.transient {
			c.stopped = ctx.Err()
		}
		return c.fail(c.last.err)
	}
	if err := c.decode(); err != nil {
		c.doubt = true
		return c.fail(fmt.Errorf("%w: %w", kit.ErrUnexpectedReply, err))
	}
	return nil
}

func (c *call) decode() error {
	switch {
	case c.req.Decode != nil:
		return c.req.Decode(c.last.Body)
	case len(bytes.TrimSpace(c.last.Body)) == 0:
		return nil
	}
	return wire.DecodePage(c.last.Body, new(wire.Raw))
}

func (c *call) build(ctx context.Context) (*retryablehttp.Request, error) {
	target, err := c.req.resolve(c.base)
	if err != nil {
		return nil, err
	}
	if err := c.check(c.req.Keyed, c.cfg.TakesKeys); err != nil {
		return nil, err
	}
	header := http.Header{}
	c.addHeaders(header)
	plain := http.Request{Method: c.req.Method, URL: target, Header: header}
	req := &retryablehttp.Request{Request: plain.WithContext(ctx)}
	if c.req.Body != nil {
		header["Content-Type"] = []string{"application/json"}
		if err := req.SetBody(c.req.Body); err != nil {
			return nil, err
		}
	}
	maps.Copy(header, c.header)
	maps.Copy(header, c.req.Header)
	if !c.req.Keyed {
		c.key = ""
	} else if c.key == "" {
		c.key = uuid.NewString()
	}
	if c.key != "" {
		header[keyHeader] = []string{c.key}
	}
	if c.isWrite() {
		req.GetBody = nil // or net/http resends it; the retry loop has its own way to rewind
	}
	return req, nil
}

// prepare waits for the next attempt's turn, and gives req that attempt's key.
func (c *call) prepare(req *http.Request) error {
	c.stopped = c.awaitTurn(req.Context())
	if c.stopped == nil && !permitted(req.Context()) {
		c.stopped = context.Canceled
	}
	if c.key != "" && req.Header[keyHeader][0] != c.key {
		req.Header = req.Header.Clone() // the last attempt may still be writing it
		req.Header.Set(keyHeader, c.key)
	}
	return c.stopped
}

// awaitTurn waits for the backoff, the account's hold and the Limiter. It starts
// over if another call has brought a new hold meanwhile.
func (c *call) awaitTurn(ctx context.Context) error {
	for ctx.Err() == nil {
		if c.newlyHeld() && (c.single || !c.planHold(ctx)) {
			return errHeld
		}
		if c.wait > 0 {
			if err := c.cfg.Clock.Sleep(ctx, c.wait); err != nil {
				return err
			}
			c.wait = 0
		}
		if err := c.awaitLimiter(ctx); err != nil || !c.newlyHeld() {
			return err
		}
	}
	return ctx.Err()
}

func (c *call) awaitLimiter(ctx context.Context) error {
	if c.cfg.Limiter == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.remaining())
	defer cancel()
	return c.cfg.Limiter.Wait(ctx)
}

// newlyHeld reports whether the account has a hold that the call has not waited for.
func (c *call) newlyHeld() bool {
	latest := c.hold.Load()
	return latest != c.plannedHold && latest.left(c.cfg.Clock.Now()) > 0
}

func (c *call) isWrite() bool { return c.req.Method != http.MethodGet }

// remaining returns what is left of the policy's Timeout.
func (c *call) remaining() time.Duration {
	return c.cfg.Retry.Timeout - c.cfg.Clock.Now().Sub(c.start)
}
