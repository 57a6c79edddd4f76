package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/internal/wire"
)

const (
	// runningWait is the pause between looks at a key whose request still runs.
	runningWait = time.Second
	// maxKeySteps bounds one call's walk along the chain of successor keys.
	maxKeySteps = 256
)

// judge reads the last attempt, and reports whether to make another.
func (c *call) judge(ctx context.Context) bool {
	c.attempts += max(1, c.last.sends)
	c.verdict, c.wait, c.retryAfter, c.transient = Verdict{}, 0, 0, false
	again := false
	if c.last.err != nil || c.last.Status/100 != 2 {
		c.assess()
		again = c.transient && !c.single && c.plan() && c.fits(ctx)
	}
	if c.cfg.Logger.Enabled(ctx, slog.LevelInfo) {
		c.log(ctx, again)
	}
	return again
}

// assess works out whether the attempt may have done the work, and whether its
// failure may pass.
func (c *call) assess() {
	last := &c.last
	if !last.Replayed { // A stored reply's wait was asked for long ago.
		c.retryAfter = retryAfter(last.Header, c.cfg.Clock.Now())
	}
	c.doubt = c.doubt || last.sends > 1
	if last.err != nil {
		c.doubt = c.doubt || !last.neverLeft
		c.transient = !errors.Is(last.err, wire.ErrTooLarge) &&
			!errors.As(last.err, new(*tls.CertificateVerificationError))
		return
	}
	c.verdict = c.cfg.Classify(last.Reply)
	if c.key == "" {
		c.verdict.KeyState = KeyUnknown
	}
	limited := last.Status == http.StatusTooManyRequests
	switch state := c.verdict.KeyState; {
	case limited && c.cfg.RateLimitMayWork:
		c.doubt, c.transient = true, state != KeySpent
		c.verdict.KeyState = KeyUnknown
	case state == KeyRunning:
		c.doubt, c.transient = true, true
	case state == KeySpent, state == KeyRefused:
		c.doubt, c.transient = false, state == KeySpent
	case limited:
		c.transient = true
	case last.Status >= 500, last.Status == http.StatusRequestTimeout:
		c.doubt, c.transient = true, last.Status != http.StatusNotImplemented
	case last.Status < 400:
		c.doubt = true // a redirect can follow work
	}
}

// plan sets the key and the wait of the next attempt, if one is allowed.
func (c *call) plan() bool {
	if c.doubt && c.req.Method != http.MethodGet && c.key == "" && !c.req.Repeatable {
		return false
	}
	switch c.verdict.KeyState {
	case KeySpent:
		c.key = Successor(c.key)
		c.steps++
		return c.steps <= maxKeySteps
	case KeyRunning:
		c.wait = max(runningWait, c.retryAfter)
		return true
	}
	policy := &c.cfg.Retry
	c.failures++
	c.wait = max(timing.Backoff(policy.MinWait, policy.MaxWait, c.failures), c.retryAfter)
	return c.failures < policy.MaxAttempts && (c.maxAttempts == 0 || c.failures < c.maxAttempts)
}

// fits reports whether the wait ends before the call and its context do.
func (c *call) fits(ctx context.Context) bool {
	deadline, bounded := ctx.Deadline()
	return ctx.Err() == nil && c.wait < c.remaining() && (!bounded || c.wait < time.Until(deadline))
}

// retryAfter returns the wait that a reply asks for, or 0.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); seconds > 0 && (err == nil || errors.Is(err, strconv.ErrRange)) {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(at.Sub(now), 0)
	}
	return 0
}

// log leaves out the query, the headers, both bodies and the vendor's message.
func (c *call) log(ctx context.Context, again bool) {
	attrs := []slog.Attr{
		slog.String("method", c.req.Method), slog.String("path", c.path()),
		slog.Int("attempt", c.attempts), slog.Int("status", c.last.Status),
	}
	if c.last.err != nil {
		attrs = append(attrs, slog.String("error", c.redact(c.last.err.Error())))
	}
	if again {
		c.cfg.Logger.LogAttrs(ctx, slog.LevelInfo, "retrying request", append(attrs, slog.Duration("wait", c.wait))...)
	} else {
		c.cfg.Logger.LogAttrs(ctx, slog.LevelDebug, "request ended", attrs...)
	}
}
