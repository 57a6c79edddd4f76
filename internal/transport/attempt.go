package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// MaxReplySize is the largest reply body, in bytes, after decompression.
const MaxReplySize = 16 << 20

var errReplyTooLarge = fmt.Errorf("reply is %w: over %d bytes", wire.ErrTooLarge, MaxReplySize)

// attempt is what came of sending a request once.
type attempt struct {
	Reply
	// err is set if there is no whole reply.
	err error
	// undelivered is set if the request provably did no work.
	undelivered bool
	// sends is above 1 when net/http resent the request by itself.
	sends int
}

// attempter runs an attempt and records it in the call. It reads the body, so
// that a cut-off one can be retried. It has no CloseIdleConnections, so that a
// failed call leaves the caller's connections open.
type attempter struct{ next http.RoundTripper }

// RoundTrip implements [http.RoundTripper].
func (t attempter) RoundTrip(req *http.Request) (*http.Response, error) {
	c := callIn(req.Context())
	if c.cfg.Observer == nil {
		return t.send(req.Context(), c, req)
	}
	ctx, end := c.cfg.Observer.Start(req.Context(), kit.Activity{
		Step: kit.StepRequest, Vendor: c.cfg.Vendor,
		Method: req.Method, Route: c.req.Route, Host: c.base.Host, Attempt: c.attempts + 1,
	})
	resp, err := t.send(ctx, c, req)
	end(kit.Ending{Status: c.last.Status, Err: c.last.err})
	return resp, err
}

func (t attempter) send(ctx context.Context, c *call, req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, min(c.cfg.Retry.AttemptTimeout, c.remaining()))
	defer cancel()
	// A caller's own transport may look for the SDK's key, under which a resend is harmless.
	_, direct := t.next.(*http.Transport)
	guarded := c.isWrite() && c.req.Body == nil && (direct || c.key == "")
	var stop context.CancelCauseFunc
	if guarded {
		ctx, stop = context.WithCancelCause(ctx)
		defer stop(nil)
	}
	var seen sendWatch
	req = req.WithContext(seen.watch(ctx, stop))
	if guarded {
		req.Header = hideKeys(req.Header)
	}

	resp, err := t.next.RoundTrip(req)
	c.last = attempt{err: err, sends: int(seen.sends.Load())}
	if err != nil {
		if errors.Is(context.Cause(ctx), errResendStopped) {
			c.last.err = errResendStopped
		}
		c.last.undelivered = seen.undelivered(err)
		return nil, c.last.err
	}
	c.last.Status, c.last.Header = resp.StatusCode, resp.Header
	c.last.Replayed = strings.EqualFold(resp.Header.Get("Idempotent-Replayed"), "true")
	c.last.Body, c.last.err = readBody(resp)
	resp.Body = http.NoBody
	return resp, nil
}

func readBody(resp *http.Response) ([]byte, error) {
	if resp.Body == nil {
		return nil, nil
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.ContentLength > MaxReplySize {
		return nil, errReplyTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxReplySize+1))
	if err != nil {
		return nil, fmt.Errorf("reply was cut off: %w", err)
	}
	if len(body) > MaxReplySize {
		return nil, errReplyTooLarge
	}
	// Where closing the connection ends the body, only the JSON shows a cut.
	if resp.Close && resp.ContentLength < 0 && len(resp.TransferEncoding) == 0 && resp.StatusCode < 300 {
		if err := wire.DecodePage(body, new(wire.Raw)); errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("reply was cut off: %w", io.ErrUnexpectedEOF)
		}
	}
	return body, nil
}
