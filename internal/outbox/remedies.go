package outbox

import (
	"context"
	"fmt"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/operator"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/kit"
)

// remedy is what a person does to a write. It reports false if that does not apply to it.
type remedy func(r rules, w *store.Write) (store.Change, bool)

// retry runs OnResult again if that is what failed. A refusal is sent anew, from the end of its lane.
func (rules) retry(w *store.Write) (store.Change, bool) {
	c := unchanged(w)
	c.Due = 0
	switch {
	case w.Stage == store.Sending: // Its last try may still land.
		return c, false
	case w.State == kit.StateFailing:
	case w.State != kit.StateParked:
		return c, false
	case w.HasReply:
		rerunResult(&c)
	default:
		renewKey(&c)
		c.Stage = leaving(w, store.Ready)
	}
	return c, true
}

func rerunResult(c *store.Change) {
	c.Stage, c.State, c.Faults, c.FailingSince = store.Answered, kit.StatePending, 0, 0
}

// renewKey readies a write that did no work to be sent under a key with nothing stored.
func renewKey(c *store.Change) {
	c.Refusals++
	c.State, c.Refused, c.SentAt, c.Successors = kit.StatePending, false, 0, 0
}

func (r rules) discard(w *store.Write) (store.Change, bool) {
	c := unchanged(w)
	r.finish(&c, w, kit.StateDiscarded)
	return c, w.State != kit.StatePending
}

// resolve settles a doubt about the request or, if the write has its reply, about an OnResult
// that ended its transaction.
func (r rules) resolve(w *store.Write, happened bool) (store.Change, bool) {
	c := unchanged(w)
	switch {
	case w.HasReply && happened:
		c = r.afterResult(w, "")
	case w.HasReply:
		rerunResult(&c)
	case happened:
		r.answer(&c, w, &Answer{Verdict: Sent, Reply: Reply{Confirmed: true}})
	default:
		renewKey(&c)
		c.Stage = store.Ready
	}
	return c, w.State == kit.StateInDoubt
}

// apply gives a remedy to the writes that match f, but for those that are being sent. It counts
// those that it changed, and those in doubt that it did not.
func (o *Outbox) apply(ctx context.Context, f kit.Filter, give remedy) (changed, inDoubt int64, err error) {
	if f.State == kit.StatePending {
		return 0, 0, operator.ErrPending
	}
	accounts, err := o.current(ctx, f)
	if err != nil {
		return 0, 0, err
	}
	filter, touched := newFilter(f, accounts), served{}
	for after, more := int64(0), true; more; {
		var changes []store.Change
		err := o.db.Write(ctx, func(s db.Session) error {
			writes, err := o.store.Find(s, filter, after, page, true)
			rules := o.rules()
			for i := range writes {
				w := &writes[i]
				if c, ok := give(rules, w); ok && (w.Stage != store.Sending || w.Due != 0) {
					changes, touched[w.Account] = append(changes, c), accounts[w.Account]
				} else if w.State == kit.StateInDoubt {
					inDoubt++
				}
				after = w.ID
			}
			more = len(writes) == page
			if err == nil && len(changes) > 0 {
				_, err = o.store.Save(s, changes)
			}
			return err
		})
		if err != nil {
			return changed, inDoubt, err
		}
		changed += int64(len(changes))
	}
	for _, a := range touched {
		o.commits.expect(nil, a)
	}
	return changed, inDoubt, nil
}

// RetryAll implements [kit.Operator]. Retrying failing writes also makes an outage's probe due.
func (o *Outbox) RetryAll(ctx context.Context, f kit.Filter) (int64, error) {
	if f.State == kit.StateInDoubt {
		return 0, kit.ErrInDoubt
	}
	failing := served{}
	retried, inDoubt, err := o.apply(ctx, f, func(r rules, w *store.Write) (store.Change, bool) {
		if w.Stage == store.Retry {
			failing[w.Account] = nil
		}
		return r.retry(w)
	})
	switch {
	case err != nil:
	case inDoubt > 0:
		err = kit.ErrInDoubt
	case len(failing) > 0:
		err = o.db.Write(ctx, func(s db.Session) error { return o.store.Hasten(s, failing.ids(), false) })
	}
	return retried, err
}

// DiscardAll implements [kit.Operator].
func (o *Outbox) DiscardAll(ctx context.Context, f kit.Filter) (int64, error) {
	discarded, _, err := o.apply(ctx, f, rules.discard)
	return discarded, err
}

// Resolve implements [kit.Operator].
func (o *Outbox) Resolve(ctx context.Context, f kit.Filter, happened bool) (int64, error) {
	f.State = kit.StateInDoubt
	resolved, _, err := o.apply(ctx, f, func(r rules, w *store.Write) (store.Change, bool) { return r.resolve(w, happened) })
	return resolved, err
}

// Retry implements [kit.Operator].
func (o *Outbox) Retry(ctx context.Context, id int64) error {
	return o.applyToParked(ctx, id, rules.retry)
}

// Discard implements [kit.Operator].
func (o *Outbox) Discard(ctx context.Context, id int64) error {
	return o.applyToParked(ctx, id, rules.discard)
}

func (o *Outbox) applyToParked(ctx context.Context, id int64, give remedy) error {
	var changed, inDoubt int64
	var err error
	if id != 0 { // To a filter, 0 is any.
		changed, inDoubt, err = o.apply(ctx, kit.Filter{ID: id}, func(r rules, w *store.Write) (store.Change, bool) {
			c, ok := give(r, w)
			return c, ok && w.State != kit.StateFailing
		})
	}
	switch {
	case err != nil || changed > 0:
		return err
	case inDoubt > 0:
		return kit.ErrInDoubt
	}
	return fmt.Errorf("%w: %d", kit.ErrNotParked, id)
}
