package outbox

import (
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/timing"
)

// maxExposed is how many writes an outage may put at risk of doubt before only those probe.
// Until then other writes take turns, so that one which always fails holds up no other.
// Past it, one more is exposed only when all of their keys have expired.
const maxExposed = 12

// afterProbe returns the breaker that follows a try. Only a probe closes it, as the success of a
// request that was already under way says nothing of the vendor now.
func (r rules) afterProbe(b store.Breaker, t *tried) store.Breaker {
	a := &t.answer
	switch {
	case a.Verdict == Outage:
	case t.probe && a.Reply.Status != 0 && a.Verdict != Spent:
		return store.Breaker{}
	default:
		return b
	}
	// A write that fails again may be the only one that does, so it makes the wait no longer.
	// If it did not run, nothing else bounds how many such writes there are, so it does start the wait.
	if b.Failures == 0 || (t.probe && (t.Attempts == 0 || (!a.MayHaveRun && b.Failures == 1))) {
		b.Failures++
	}
	if a.MayHaveRun && t.SentAt == 0 && !t.protection.Lasting {
		b.Exposed++
	}
	// The first probe goes at once, and the wait grows only when more than a few writes have failed.
	if b.Failures > 1 {
		b.RetryAt = max(b.RetryAt, backoff(r.opts, r.now, max(b.Failures-maxExposed, 1)))
	}
	if asked := min(handler.RetryAfter(a.Err), day); asked > 0 {
		jitter := timing.Backoff(asked/8, 10*time.Second, 1)
		b.RetryAt = max(b.RetryAt, r.now+(asked+jitter).Microseconds())
	}
	b.Reason = handler.Reason(a.Err)
	return b
}

// afterRecovery returns the breaker of an account whose last sender left writes under way.
// It may have died in an outage that it never recorded.
func afterRecovery(b store.Breaker, writes int64) store.Breaker {
	if writes > 0 {
		b.Failures = max(b.Failures, 1)
		b.Exposed += writes
	}
	return b
}

// nextProbe returns the write, if any, that probes for an account. UnderWay counts those whose outcome is not yet known.
func (o *Outbox) nextProbe(s db.Session, account, dueBy int64, b store.Breaker, underWay int) ([]store.Write, error) {
	onlyExposed := b.Exposed+int64(underWay) >= maxExposed
	if onlyExposed && underWay == 0 {
		var err error
		if onlyExposed, err = o.store.SentSince(s, account, o.now()-handler.KeyLife.Microseconds()); err != nil {
			return nil, err
		}
	}
	if !onlyExposed {
		if fresh, err := o.store.Next(s, account, store.Ready, dueBy, 0, nil, 1); len(fresh) > 0 || err != nil {
			return fresh, err
		}
	}
	return o.store.NextProbe(s, account, dueBy, onlyExposed)
}
