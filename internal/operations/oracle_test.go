package operations

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// How long the healthy account may wait: for the answer to a delivery or a replica's start, for
// an effect, and for an effect whose record a stricken replica may have held.
const answerLimit, effectLimit, heldLimit = 2 * time.Second, 5 * time.Second, time.Minute

// observations is what the oracle knows, beside the application's tables.
type observations struct {
	events  []*event
	byID    map[string]*event
	afters  map[string][]*afterRun
	doubted map[string]bool
	enders  map[ender]bool
	undone  []span
	prompts []wait
	// excuses has the moments at which a fault struck work in flight, or no replica could work.
	excuses []time.Duration
}

func newObservations() observations {
	return observations{byID: map[string]*event{}, afters: map[string][]*afterRun{}, doubted: map[string]bool{}, enders: map[ender]bool{}}
}

// span is the time that a restore undid: perhaps from maybeFrom, and surely from from.
type span struct{ maybeFrom, from, to time.Duration }

type wait struct {
	what     string
	from, to time.Duration
}

func (w *world) disturb() { w.locked(func() { w.excuses = append(w.excuses, w.elapsed()) }) }

// disturbSince covers a time during which the test itself stood still.
func (w *world) disturbSince(from time.Duration) {
	w.locked(func() {
		for at := w.elapsed(); at > from; at -= tick {
			w.excuses = append(w.excuses, at)
		}
		slices.Sort(w.excuses)
	})
}

// watch notes when nothing could be expected of the replicas. In real time, that includes
// when the machine is so busy that a timer and a ping, which meet no fault, are late.
func (w *world) watch() {
	for last := w.elapsed(); sleep(w.ctx, tick); last = w.elapsed() {
		if w.db.IsPostgres() && (w.db.admin.PingContext(w.ctx) != nil || w.elapsed()-last > 2*tick) {
			w.disturbSince(last)
		}
		able := false
		for host := range w.plan.hosts {
			r := w.on(host)
			able = able || (r.release == complete && !r.link.impaired())
		}
		if !able || w.db.isDown() || (!w.db.IsPostgres() && w.hanging.Load() > 0) {
			w.disturb()
		}
	}
}

// excused returns the last excuse between two moments.
func (w *world) excused(from, to time.Duration) (last time.Duration, found bool) {
	for _, at := range slices.Backward(w.excuses) {
		if at <= to+tick {
			return at, at >= from-tick
		}
	}
	return 0, false
}

// judge is the oracle.
func (w *world) judge() {
	home, err := selectAll(w.db.admin, `SELECT `+w.db.settings())
	require.NoError(w.t, err)
	all, err := selectAll(w.db.admin, `SELECT account, event, settings, at, value FROM effects`)
	require.NoError(w.t, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	effects, values := map[string][]time.Duration{}, map[string]string{}
	for _, row := range all {
		name := row[1].(string)
		effects[name] = append(effects[name], time.Duration(row[3].(int64)))
		values[name] = row[4].(string)
		assert.Equal(w.t, home[0][0], row[2], "the handler of %s met another's settings", name)
		assert.True(w.t, w.byID[name] != nil && row[0] == accountName(w.byID[name].account), "%s took effect for %s", name, row[0])
	}
	heldUntil := map[string]time.Duration{} // by lock: the latest effect of the events so far
	for i, e := range w.events {
		times := effects[e.id]
		w.judgeEffect(e, len(times))
		overruled := w.plan.vendor == "birp" && e.replaced && values[e.id] != e.value // by a read, so it is owed no After
		w.judgeAfter(e, len(times) > 0 && !overruled)
		if e.account == healthy && e.alone && len(times) > 0 {
			w.judgeWait(e, w.events[i+1:], times[0], heldUntil[e.lock])
		}
		if e.lock != "" && len(times) > 0 {
			heldUntil[e.lock] = max(heldUntil[e.lock], times[0])
		}
	}
	for _, p := range w.prompts {
		if _, excused := w.excused(p.from, p.from+answerLimit); !excused {
			w.seen.timed("answers and starts", p.to-p.from)
			w.within(answerLimit, p)
		}
	}
	w.seen.add("events", len(w.events))
}

// survives reports whether no restore can have undone a delivery.
func (w *world) survives(d delivery) bool {
	return !slices.ContainsFunc(w.undone, func(s span) bool { return d.answered >= s.maybeFrom && d.sent <= s.to })
}

func (w *world) judgeEffect(e *event, times int) {
	if times > 1 {
		w.t.Errorf("%s (%s) took effect %d times", e.id, e.about, times)
	}
	if e.replaced || (!e.listed && !slices.ContainsFunc(e.deliveries, w.survives)) {
		return
	}
	w.seen.add("events that had to take effect", 1)
	if times == 0 {
		w.t.Errorf("%s (%s) never took effect", e.id, e.about)
	}
}

func (w *world) judgeAfter(e *event, applied bool) {
	runs := w.afters[e.id]
	// A run that a restore has undone was for an effect that is gone, or is owed again.
	counts := func(run *afterRun) bool {
		return run.ended > 0 && !slices.ContainsFunc(w.undone, func(s span) bool { return run.ended > s.from && run.ended < s.to })
	}
	if applied && e.hasAfter && !w.doubted[e.id] && !slices.ContainsFunc(runs, counts) {
		w.t.Errorf("the After of %s (%s) never succeeded, and was not shown as in doubt; it ended at %v, and restores undid %v",
			e.id, e.about, endsOf(runs), w.undone)
	}
	if len(w.undone) > 0 || len(runs) == 0 { // A restore also undoes the record of what has run.
		return
	}
	if !applied && !e.replaced {
		w.t.Errorf("After ran for %s (%s), which was not applied", e.id, e.about)
	}
	if gap := runs[len(runs)-1].began.Sub(runs[0].began); gap > keyLife+w.plan.spread()+time.Second {
		w.t.Errorf("the After of %s (%s) was rerun %v after it began", e.id, e.about, gap)
	}
	if _, excused := w.excused(e.emitted, w.elapsed()); e.account == healthy && !excused && w.isTimed() {
		w.seen.add("Afters that had to run just once", 1)
		assert.Len(w.t, runs, 1, "the After of %s (%s) was rerun with no fault", e.id, e.about)
	}
}

// judgeWait times an effect from its event's first delivery. Doorloom's next event shows that one was lost.
// An earlier event of its record took effect at heldUntil.
func (w *world) judgeWait(e *event, later []*event, applied, heldUntil time.Duration) {
	from, calmSince, what := firstAnswer(e), e.emitted, "effects"
	if e.lost && w.plan.vendor == "doorloom" {
		for _, next := range later {
			if next.account == healthy {
				from = min(from, firstAnswer(next))
			}
		}
		calmSince, what = from-heldLimit, "effects of lost events" // A catch-up that failed backs off for up to a minute.
	}
	if from == never {
		return
	}
	last, excused := w.excused(calmSince, applied)
	_, soon := w.excused(calmSince, from+effectLimit)
	undone := slices.ContainsFunc(w.undone, func(s span) bool { return s.to >= from && s.to <= applied })
	switch {
	case undone && !slices.ContainsFunc(e.deliveries, w.survives):
	case undone, excused && soon:
		w.seen.timed("effects after a fault", applied-max(from, last))
		w.within(heldLimit, wait{"the effect of " + e.id, max(from, last), applied})
	case heldUntil > from+effectLimit:
		w.seen.timed("effects of a record that was held", applied-from)
		w.within(heldLimit, wait{"the effect of " + e.id, from, applied})
	default:
		w.seen.timed(what, applied-from)
		w.within(effectLimit, wait{"the effect of " + e.id, from, applied})
	}
}

const never = 1000 * day

func firstAnswer(e *event) time.Duration {
	if len(e.deliveries) == 0 {
		return never
	}
	return e.deliveries[0].answered
}

// isTimed reports whether waits are judged. In real time, only the long form has the machine to itself.
func (w *world) isTimed() bool { return !w.db.IsPostgres() || *long }

func (w *world) within(limit time.Duration, took wait) {
	if w.isTimed() && took.to-took.from > limit {
		w.t.Errorf("%s took from %v to %v, which is over %v", took.what, took.from, took.to, limit)
	}
}

func endsOf(runs []*afterRun) (ends []time.Duration) {
	for _, run := range runs {
		ends = append(ends, run.ended)
	}
	return ends
}
