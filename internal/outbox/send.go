package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/kit"
)

// sends are the writes whose intents a shift holds, in the order that they pass through.
type sends struct {
	claimed  []*claim
	underWay map[int64]*claim
	tried    []*tried
	// proven is set once the vendor has answered, and outage while only a probe may start.
	proven, outage bool
	term           term
}

// tried is a claim whose outcome is not yet recorded.
type tried struct {
	*claim
	protection Protection
	answer     Answer
	change     store.Change
}

// term is the time for which a shift can be sure of its lease.
type term struct {
	// until is read by the goroutines of requests too.
	until atomic.Pointer[time.Time]
	// ctx ends with the term. A renewal that comes too late begins a new one.
	ctx    context.Context
	cancel context.CancelFunc
	timer  *time.Timer
}

func (t *term) extend(leasedAt time.Time) {
	until := leasedAt.Add(lease.Length)
	t.until.Store(&until)
	if t.timer == nil || !t.timer.Stop() {
		t.ctx, t.cancel = context.WithCancel(context.Background())
	}
	t.timer = time.AfterFunc(time.Until(until), t.cancel)
}

func (t *term) lasts() bool {
	until := t.until.Load()
	return until != nil && time.Now().Before(*until)
}

func (t *term) end() {
	if t.timer != nil {
		t.timer.Stop()
		t.cancel()
	}
}

// window is how many intents may be committed at once. Those beyond the Concurrency let
// a request start as another ends, with no wait for a commit. A crash puts them all at risk.
func (s *shift) window() int {
	limit := s.cfg.Options.Concurrency
	if s.proven {
		return limit + limit*3/4
	}
	return limit
}

// startSends starts what it may, and gives back the claims that must not start.
func (s *shift) startSends(ctx context.Context) {
	var kept []*claim
	for _, c := range s.claimed {
		switch {
		case s.stopping, s.outage && !c.probe:
			s.noteTry(&tried{claim: c, change: s.rules().afterTry(&c.Write, c.sentAt, &Answer{})})
		case len(s.underWay) >= s.cfg.Options.Concurrency, !s.term.lasts():
			kept = append(kept, c)
		default:
			s.underWay[c.ID] = c
			term := s.term.ctx
			s.spawn(func() func() {
				t := s.try(ctx, term, c)
				return func() { s.noteTry(t) }
			})
		}
	}
	s.claimed = kept
}

func (s *shift) noteTry(t *tried) {
	delete(s.underWay, t.ID)
	s.tried = append(s.tried, t)
	s.want(nothing)
	switch t.answer.Verdict {
	case Sent, Refused:
		s.proven = true
	case Outage:
		s.proven, s.outage = false, true
	case NotStarted:
		s.want(everything)
	}
}

// try sends a claim, unless that is no longer safe. It runs beside the shift's goroutine.
func (s *shift) try(ctx, term context.Context, c *claim) *tried {
	ctx, end := s.observe(ctx, kit.StepSend, s.account.name, &c.Write)
	sender := s.account.currentSender()
	t := &tried{claim: c, protection: sender.Protection(&c.Request)}
	try := Try{Request: c.Request, Known: c.Known, Key: keyOf(s.account.name, &c.Write), Unsure: c.SentAt != 0}
	try.Expired = try.Unsure && (!t.protection.Key || s.rules().keyExpired(&c.Write))
	if !t.protection.Key { // Nothing would stop it from landing after the writes that another sender goes on to.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(term, cancel)()
	}
	if try.Expired && !t.protection.Lasting {
		t.answer = Answer{Verdict: Unknowable, Err: tooOld(c.Reason)}
	} else {
		t.answer = send(transport.WithPermit(ctx, s.term.lasts), sender, try)
	}
	t.change = s.rules().afterTry(&c.Write, c.sentAt, &t.answer)
	if landsBy := t.protection.landsBy(s.now()); landsBy != 0 && t.answer.MayHaveRun && t.change.Stage == store.Retry {
		t.change.Stage, t.change.Due = store.Sending, max(t.change.Due, landsBy)
	}
	end(kit.Ending{State: endState(&t.change), Status: t.answer.Reply.Status, Err: t.answer.Err})
	if t.answer.Verdict != Spent && (t.answer.Verdict != Refused || t.change.State == kit.StateParked) {
		s.report(ctx, s.account, &c.Write, t.change.State, t.answer.Err)
	}
	return t
}

// send turns a panic of the user's code in a client, such as a Wire's, into an outage.
func send(ctx context.Context, sender Sender, try Try) (a Answer) {
	a = Answer{Verdict: Outage, MayHaveRun: true}
	defer handler.Recover(&a.Err)
	a = sender.Send(ctx, try)
	if a.Verdict == Outage && errors.Is(a.Err, context.Canceled) { // The vendor is not to blame.
		a.Verdict = Unsettled
	}
	return a
}

func tooOld(lastFailure string) error {
	if lastFailure == "" {
		return errTooOld
	}
	return fmt.Errorf("%w; its last failure: %s", errTooOld, lastFailure)
}

// endState is what an Observer is told of a try, whether or not OnResult is still to come.
func endState(c *store.Change) kit.State {
	switch {
	case c.Refused:
		return kit.StateRefused
	case c.Stage == store.Answered:
		return kit.StateSent
	}
	return c.State
}
