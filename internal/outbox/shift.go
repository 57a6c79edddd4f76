package outbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/timing"
)

const (
	// lastTries is how often a step may fail in a shift that someone is waiting for.
	lastTries = 3
	// stepLinger is how long a step waits for the requests under way, and resultLinger how long
	// results gather while there is more to send, so that more of them share a commit.
	stepLinger, resultLinger = 2 * time.Millisecond, 20 * time.Millisecond
)

// shift works on one account for as long as it has work and holds its lease. Its fields belong
// to the goroutine of run, which starts others for requests, results and steps.
type shift struct {
	*pass
	account   *account
	id, owner int64
	// poked asks it to look for new work.
	poked chan struct{}
	// events has what its goroutines hand back, to be run by its own.
	events chan func()
	// busy counts those goroutines.
	busy int

	sends
	results

	// wanted is set if another step is, for the agenda. It waits until it has lingered.
	wanted, lingered bool
	agenda           agenda
	linger           *time.Timer
	// stepping is set while a step runs, or the shift rests after one that failed.
	stepping     bool
	stepFailures int

	leased, stopping, ended bool
}

func (p *pass) newShift(id int64, a *account) *shift {
	return &shift{
		pass: p, account: a, id: id, owner: lease.NewOwner(), poked: make(chan struct{}, 1), events: make(chan func(), 64),
		sends: sends{underWay: map[int64]*claim{}}, results: results{handling: map[int64]bool{}},
		wanted: true, agenda: everything, linger: time.NewTimer(stepLinger),
	}
}

// spawn runs work in a goroutine, and then what it returns in the shift's own.
func (s *shift) spawn(work func() (then func())) {
	s.busy++
	go func() { s.events <- work() }()
}

// run starts nothing once ctx has ended, and gives the requests under way the pass's grace.
func (s *shift) run(ctx context.Context) {
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer s.term.end()
	renew := time.NewTicker(lease.Interval)
	defer renew.Stop()
	var graceOver <-chan time.Time
	for stop := ctx.Done(); ; {
		s.stopping = s.stopping || s.account.removed.Load() || ctx.Err() != nil
		if !s.ended {
			s.startSends(work)
			s.startResults(ctx)
			s.startStep(context.WithoutCancel(ctx))
		}
		if s.ended {
			abort()
			if s.busy == 0 {
				return
			}
		}
		select {
		case then := <-s.events:
			s.handle(then)
		case <-s.poked:
			s.want(agenda{review: true, retries: true, after: nothing.after})
		case <-renew.C:
			s.want(everything)
		case <-s.linger.C:
			s.lingered = true
		case <-stop:
			stop, graceOver = nil, time.After(s.grace)
			s.want(nothing)
		case <-graceOver:
			abort()
		}
	}
}

// handle runs then, and whatever else has come meanwhile, so that one step records it all.
func (s *shift) handle(then func()) {
	for {
		s.busy--
		then()
		select {
		case then = <-s.events:
		default:
			return
		}
	}
}

// want asks for another step.
func (s *shift) want(a agenda) {
	if !s.wanted {
		s.startLingering()
	}
	s.wanted, s.agenda = true, s.agenda.and(a)
}

func (s *shift) startLingering() {
	s.lingered = false
	s.linger.Reset(stepLinger)
}

func (s *shift) startStep(ctx context.Context) {
	if s.stepping || !s.wanted || (len(s.underWay) > 0 && !s.lingered) {
		return
	}
	st := &step{
		account: s.id, owner: s.owner, dueBy: s.dueBy(), take: !s.leased, sender: s.account.currentSender(), hasty: s.hasty,
		tries: s.tried, changes: s.failedResults, agenda: s.agenda,
		gather: time.Since(s.resultsRead) < resultLinger, handling: slices.Collect(maps.Keys(s.handling)),
	}
	for _, c := range slices.AppendSeq(slices.Clip(s.claimed), maps.Values(s.underWay)) {
		st.held, st.probing = append(st.held, c.ID), st.probing || c.probe
	}
	st.idle = len(st.held)+len(s.answered)+len(s.handling) == 0
	if s.stopping {
		st.leaving = st.idle
	} else {
		st.room, st.results = s.window()-len(st.held), s.cfg.OnResult != nil && len(s.answered) == 0
	}
	s.tried, s.failedResults = nil, nil
	s.stepping, s.wanted, s.agenda = true, false, nothing
	s.spawn(func() func() {
		s.runStep(ctx, st)
		return func() { s.endStep(ctx, st) }
	})
}

func (s *shift) endStep(ctx context.Context, st *step) {
	if st.err != nil {
		s.failStep(ctx, st)
		return
	}
	s.stepping, s.leased, s.ended, s.stepFailures = false, true, st.released, 0
	s.agenda = s.agenda.and(st.agenda)
	if st.review {
		s.want(nothing)
	}
	if st.results {
		s.resultsRead = time.Now()
	}
	s.startLingering() // for the requests that start now
	s.term.extend(st.leasedAt)
	s.claimed = append(s.claimed, st.claimed...)
	s.answered = append(s.answered, newResults(st.answered)...)
	s.outage = st.breaker.Failures > 0 || slices.ContainsFunc(s.tried, func(t *tried) bool { return t.answer.Verdict == Outage })
	if st.moved {
		s.progressed.Store(true)
	}
	s.logBreaker(ctx, st.before, st.breaker)
}

// failStep keeps what the step was to record for the next. That one also recovers the
// intents of this one, whose commit may have gone through.
func (s *shift) failStep(ctx context.Context, st *step) {
	if errors.Is(st.err, db.ErrNotOwner) {
		if s.leased {
			s.log.WarnContext(ctx, "the account has passed to another sender, or was erased", "account", s.account.name)
		}
		s.ended = true
		return
	}
	s.warnDatabase(ctx, st.err)
	s.stepFailures++
	if !s.leased || (s.stepFailures >= lastTries && (s.stopping || s.finite)) {
		s.reportDatabase(st.err)
		s.ended = true
		return
	}
	s.tried, s.failedResults = append(st.tries, s.tried...), append(st.changes, s.failedResults...)
	s.want(everything)
	rest := timing.Backoff(20*time.Millisecond, lease.Interval, s.stepFailures)
	s.spawn(func() func() {
		time.Sleep(rest)
		return func() { s.stepping = false }
	})
}

func (s *shift) logBreaker(ctx context.Context, before, after store.Breaker) {
	switch {
	case before.Reason == "" && after.Reason != "":
		s.log.WarnContext(ctx, "holding the account's writes back until a probe succeeds", "account", s.account.name, "error", after.Reason)
	case before.Reason != "" && after.Reason == "":
		s.log.InfoContext(ctx, "the account's outage is over", "account", s.account.name)
	}
}
