package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/kit/kittest"
)

// state is every fact of an account, such as one night's price or one record.
type state map[string]string

type message struct {
	id   string
	body []byte
}

// vendor is a fake. It uses none of the SDK.
type vendor[C any] interface {
	// change reports whether it lost an event. A race passes the event that it aims at.
	change(c C, aim *message) (lost bool)
	// concerns reports whether a change with this aim can make the reply to r stale.
	concerns(r *http.Request, aim *message) bool
	// take hands over the events that wait to go out.
	take() []message
	state() state
	Inject(...kittest.Fault)
	ClearFaults()
}

// mirror is an application that keeps a copy of the vendor's state.
type mirror interface {
	accept(replica int, m message)
	apply(ctx context.Context, replica int) error
	catchUp(ctx context.Context, replica int, full bool) error
	state() state
}

// fallible is a mirror with replicas, for histories [withFailures].
type fallible interface {
	restart(replica int)
	rebuild(ctx context.Context, replica int) error
	breakHandlers(handlerFailure)
	// overtake lets a replica apply what deliver gives it, while the other is busy.
	overtake(replica int, deliver func()) (wait func())
	// override reports whether err is a refusal by design, which it has now lifted.
	override(err error) bool
	// audit checks what the state does not show.
	audit()
}

// stage is what the parts of one history share.
type stage struct {
	t     *rapid.T
	seen  *tally
	clock *kittest.Clock
	// armed is the race that waits for a reply.
	armed atomic.Pointer[trap]
	// transcript is what the seed alone decides: all but the SDK's own scheduling.
	transcript []string
}

// trap is sprung by the first reply that it concerns.
type trap struct {
	concerns func(*http.Request) bool
	spring   func()
}

func newStage(t *rapid.T, seen *tally) *stage {
	return &stage{t: t, seen: seen, clock: kittest.NewClock(epoch)}
}

func (s *stage) onReply(r *http.Request) {
	if t := s.armed.Load(); t != nil && t.concerns(r) && s.armed.CompareAndSwap(t, nil) {
		s.seen.add("replies raced")
		t.spring()
	}
}

func (s *stage) record(what ...any) {
	s.transcript = append(s.transcript, fmt.Sprintln(s.clock.Now().Sub(epoch), what))
}

// world is the network between a vendor and a mirror.
type world[C any] struct {
	*stage
	vendor vendor[C]
	mirror mirror

	inFlight, delivered []message
	// lost is set from a loss until the end of its round.
	lost bool
}

// play calls compare whenever the mirror should equal the vendor.
func play[C any](s *stage, v vendor[C], m mirror, rounds []round[C], compare func(when string, want, got state)) {
	w := &world[C]{stage: s, vendor: v, mirror: m}
	w.settle(round[C]{}) // What the setup made is held before anything goes wrong.
	for _, r := range rounds {
		for _, a := range r.Acts {
			w.act(a)
		}
		w.settle(r)
		when := "rounds compared after loss and recovery"
		if w.lost {
			w.recoverFully()
		} else {
			when = "rounds compared with no loss"
		}
		compare(when, v.state(), m.state())
	}
	w.recoverFully()
	compare("ends compared", v.state(), m.state())
	if f, ok := m.(fallible); ok {
		f.audit()
	}
}

// mustEqual is the comparison for a mirror that has to be right.
func (s *stage) mustEqual(when string, want, got state) {
	require.Equal(s.t, want, got, when)
	s.record(when, got)
	s.seen.add(when)
}

func (w *world[C]) act(a act[C]) {
	switch a.Kind {
	case actChange:
		w.change(a.Change, nil)
	case actDeliver:
		if m, ok := w.pick(a.Pick); ok {
			w.deliver(a.Replica, m)
		}
	case actRepeat:
		if m, ok := recent(w.delivered, a.Pick); ok {
			w.mirror.accept(a.Replica, m)
			w.seen.add("events repeated")
		}
	case actLose:
		if _, ok := w.pick(a.Pick); ok {
			w.lost = true
			w.seen.add("events lost")
		}
	case actApply:
		w.work(a.Replica, a.Race, w.mirror.apply)
	case actRecover:
		w.work(a.Replica, a.Race, func(ctx context.Context, replica int) error { return w.mirror.catchUp(ctx, replica, a.Full) })
	case actBreakAPI:
		w.vendor.Inject(kittest.Fault{Kind: a.Outage.Kind, Times: a.Outage.Times})
		w.seen.add("outages")
	case actBreakHandlers:
		w.mirror.(fallible).breakHandlers(a.Failure)
	case actRebuild:
		w.work(a.Replica, a.Race, w.mirror.(fallible).rebuild)
		w.seen.add("rebuilds")
	case actRestart:
		w.mirror.(fallible).restart(a.Replica)
	}
}

func (w *world[C]) change(c timed[C], aim *message) {
	w.clock.Advance(time.Duration(c.AfterMillis) * time.Millisecond)
	w.lost = w.vendor.change(c.What, aim) || w.lost
	w.record("change", c.What)
	if !c.Withheld {
		w.send()
	}
}

func (w *world[C]) send() { w.inFlight = append(w.inFlight, w.vendor.take()...) }

// pick removes an event from those in flight. The oldest is 0.
func (w *world[C]) pick(n int) (m message, ok bool) {
	if len(w.inFlight) == 0 {
		return m, false
	}
	n %= len(w.inFlight)
	m = w.inFlight[n]
	w.inFlight = slices.Delete(w.inFlight, n, n+1)
	return m, true
}

func (w *world[C]) deliver(replica int, m message) {
	w.mirror.accept(replica, m)
	w.delivered = append(w.delivered, m)
	w.record("deliver", replica, strings.ReplaceAll(string(m.body), m.id, ""))
	w.seen.add("events delivered")
}

// deliverFrom delivers the events in flight from an index on.
func (w *world[C]) deliverFrom(index, replica int) {
	for _, m := range w.inFlight[index:] {
		w.deliver(replica, m)
	}
	w.inFlight = w.inFlight[:index]
}

// patience ends work that is stuck.
const patience = 2 * time.Minute

// work runs a job that the armed faults may fail. The race aims at the event that was
// delivered last. It meets the first reply that concerns that, or else follows the
// job, so that the history is the same whichever requests the SDK makes first.
func (w *world[C]) work(replica int, r *race[C], job func(context.Context, int) error) {
	ctx, stop := context.WithTimeout(w.t.Context(), patience)
	defer stop()
	finished := make(chan func(), 1)
	if r != nil {
		var aim *message
		if last, ok := recent(w.delivered, 0); ok {
			aim = &last
		}
		w.armed.Store(&trap{
			concerns: func(request *http.Request) bool { return w.vendor.concerns(request, aim) },
			spring:   func() { finished <- w.race(r, aim, 1-replica, stop) },
		})
	}
	if job(ctx, replica) != nil {
		w.seen.add("jobs that failed")
	}
	require.NotErrorIs(w.t, ctx.Err(), context.DeadlineExceeded, "the work is stuck")
	if r == nil {
		return
	}
	if unsprung := w.armed.Swap(nil); unsprung != nil {
		unsprung.spring()
	}
	(<-finished)()
	if r.Stop {
		w.mirror.(fallible).restart(replica)
	}
}

// race may run on the server's goroutine, while that of the history waits in work.
func (w *world[C]) race(r *race[C], aim *message, other int, stop func()) (wait func()) {
	earlier := len(w.inFlight)
	for _, c := range r.Changes {
		w.change(c, aim)
	}
	wait = func() {}
	if r.Overtake {
		w.send()
		wait = w.mirror.(fallible).overtake(other, func() { w.deliverFrom(earlier, other) })
	}
	if r.Stop {
		stop()
	}
	return wait
}

// settle delivers what is left, ends the faults and applies everything.
func (w *world[C]) settle(r round[C]) {
	if w.send(); r.Shuffle != 0 {
		random := rand.New(rand.NewPCG(r.Shuffle, 0)) //nolint:gosec // A seeded run must repeat.
		random.Shuffle(len(w.inFlight), func(i, j int) { w.inFlight[i], w.inFlight[j] = w.inFlight[j], w.inFlight[i] })
	}
	w.deliverFrom(0, 0)
	w.work(0, r.Race, w.mirror.apply)

	w.vendor.ClearFaults()
	if f, ok := w.mirror.(fallible); ok {
		f.breakHandlers(handlerFailure{})
	}
	w.send()
	w.deliverFrom(0, 1)
	w.must(func(ctx context.Context) error { return w.mirror.apply(ctx, 1) })
}

func (w *world[C]) recoverFully() {
	w.must(func(ctx context.Context) error { return w.mirror.catchUp(ctx, 0, true) })
	w.must(func(ctx context.Context) error { return w.mirror.apply(ctx, 0) })
	w.lost = false
}

// must runs a job that no fault stands in the way of.
func (w *world[C]) must(job func(context.Context) error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	err := job(ctx)
	if f, ok := w.mirror.(fallible); ok && f.override(err) {
		err = job(ctx)
	}
	require.NoError(w.t, err)
}

// recent returns the nth item from the end, modulo how many there are.
func recent[T any](items []T, n int) (item T, ok bool) {
	if len(items) == 0 {
		return item, false
	}
	return items[len(items)-1-n%len(items)], true
}
