package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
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
	c.verdict, c.wait, c.retryAt, c.transient = Verdict{}, 0, time.Time{}, false
	again := false
	if c.last.err != nil || c.last.Status/100 != 2 {
		c.assess()
		c.noteRetryAfter()
		again = c.transient && !c.single && c.plan() && c.planHold(ctx)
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
	c.doubt = c.doubt || last.sends > 1
	if last.err != nil {
		c.doubt = c.doubt || !last.undelivered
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

// noteRetryAfter puts the account on hold if a failure that may pass asks for a
// wait. A stored reply asked long ago, and a running key speaks only of itself.
func (c *call) noteRetryAfter() {
	now := c.cfg.Clock.Now()
	asked := retryAfter(c.last.Header, now)
	if asked == 0 || !c.transient || c.last.Replayed || c.last.Status/100 == 2 {
		return
	}
	c.retryAt = now.Add(asked)
	if c.verdict.KeyState != KeyRunning {
		c.hold.extend(now, asked)
	}
}

// plan sets the key and the wait of the next attempt, if one is allowed.
func (c *call) plan() bool {
	if c.doubt && c.isWrite() && c.key == "" && !c.req.Repeatable {
		return false
	}
	switch c.verdict.KeyState {
	case KeySpent:
		c.key = Successor(c.key)
		c.steps++
		return c.steps <= maxKeySteps
	case KeyRunning:
		c.wait = max(runningWait, c.retryAt.Sub(c.cfg.Clock.Now()))
		return true
	}
	policy := &c.cfg.Retry
	c.failures++
	c.wait = timing.Backoff(policy.MinWait, policy.MaxWait, c.failures)
	return c.failures < policy.MaxAttempts
}

// planHold lengthens the wait to cover the account's hold, and reports whether it
// then ends before the call and its context do.
func (c *call) planHold(ctx context.Context) bool {
	budget := c.remaining()
	if deadline, bounded := ctx.Deadline(); bounded {
		budget = min(budget, time.Until(deadline))
	}
	c.plannedHold = c.hold.Load()
	c.wait = max(c.wait, c.plannedHold.wait(c.cfg.Clock.Now(), budget))
	return ctx.Err() == nil && c.wait < budget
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
