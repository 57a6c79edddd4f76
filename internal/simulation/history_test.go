package simulation

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/kit/kittest"
)

// history is all that happens to one account. S sets its vendor up, and C is a
// change that the vendor makes.
type history[S, C any] struct {
	Setup   S
	Network network
	Rounds  []round[C]
}

func (h history[S, C]) GoString() string { return describe(h) }

// network is what may befall a webhook, besides delay and repetition.
type network struct {
	Reorders bool
	// Loses also allows recovery in the middle of a round. Without it nothing but
	// ordering can make the state right.
	Loses bool
}

// round ends with the delivery of all that is in flight, and a comparison.
type round[C any] struct {
	Acts []act[C]
	// Shuffle seeds the order of the last deliveries, and Race meets their work.
	Shuffle uint64
	Race    *race[C]
}

type actKind string

const (
	actChange        actKind = "change"
	actDeliver       actKind = "deliver"
	actRepeat        actKind = "repeat"
	actLose          actKind = "lose"
	actApply         actKind = "apply"
	actRecover       actKind = "recover"
	actBreakAPI      actKind = "break the API"
	actBreakHandlers actKind = "break the handlers"
	actRestart       actKind = "restart"
	actRebuild       actKind = "rebuild"
)

type act[C any] struct {
	Kind   actKind
	Change timed[C]
	// Pick chooses an event, modulo how many there are.
	Pick    int
	Replica int
	Full    bool
	Race    *race[C]
	Outage  outage
	Failure handlerFailure
}

// timed is a change that comes after a pause.
type timed[C any] struct {
	AfterMillis int
	What        C
	// Withheld leaves its event with the vendor, where a later change can merge
	// with it, supersede it or cancel it.
	Withheld bool
}

// race is what happens while a reply of the API is on its way, and makes it stale.
type race[C any] struct {
	Changes []timed[C]
	// Overtake has the other replica apply their events before the reply arrives.
	Overtake bool
	// Stop shuts the waiting replica down, and starts another in its place.
	Stop bool
}

// outage fails this many requests, or if negative all until the round ends.
type outage struct {
	Kind  kittest.FaultKind
	Times int
}

// handlerFailure lets Skip runs of a handler pass, and fails the next Times after their write.
type handlerFailure struct {
	Skip, Times int
	Panic       bool
}

// scope is what a generator's histories may hold.
type scope int

const (
	// deliveriesOnly has no races, so that the vendor's side is the same whoever reads it.
	deliveriesOnly scope = iota
	withRaces
	withFailures
)

func histories[S, C any](s scope, setup func(*rapid.T) S, change func(*rapid.T, network) C) *rapid.Generator[history[S, C]] {
	return rapid.Custom(func(t *rapid.T) history[S, C] {
		d := drawer[C]{s, network{Reorders: oneOf(t, true, true, true, false), Loses: coin(t)}, change}
		return history[S, C]{setup(t), d.network, rapid.SliceOfN(rapid.Custom(d.round), 1, 3).Draw(t, "")}
	})
}

type drawer[C any] struct {
	scope   scope
	network network
	change  func(*rapid.T, network) C
}

func (d drawer[C]) round(t *rapid.T) round[C] {
	// Rapid's slices are short, so runs of them are joined.
	runs := rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(d.act), 1, 8), 0, 8).Draw(t, "")
	r := round[C]{Acts: slices.Concat(runs...), Race: d.race(t)}
	if d.network.Reorders {
		r.Shuffle = rapid.Uint64().Draw(t, "")
	}
	return r
}

func (d drawer[C]) act(t *rapid.T) act[C] {
	kinds := []actKind{actChange, actChange, actDeliver, actChange, actDeliver, actApply, actRepeat, actChange}
	if d.network.Loses {
		kinds = append(kinds, actLose, actLose, actLose, actRecover)
	}
	if d.scope == withFailures {
		kinds = append(kinds, actBreakHandlers, actBreakHandlers, actBreakAPI, actRestart)
	}
	if d.scope == withFailures && d.network.Loses { // A rebuild recovers too.
		kinds = append(kinds, actRebuild)
	}
	a := act[C]{Kind: oneOf(t, kinds...)}
	if d.scope == withFailures && a.Kind != actChange {
		a.Replica = between(t, 0, 1)
	}
	switch a.Kind {
	case actChange:
		a.Change = d.timed(t)
	case actDeliver, actRepeat, actLose:
		if d.network.Reorders || a.Kind != actDeliver {
			a.Pick = between(t, 0, 15)
		}
	case actApply, actRebuild:
		a.Race = d.race(t)
	case actRecover:
		a.Race, a.Full = d.race(t), coin(t)
	case actBreakAPI:
		a.Outage = outage{oneOf(t, kittest.ServerError, kittest.Drop, kittest.RateLimit, kittest.CutBody), oneOf(t, 1, -1, 2, 5)}
	case actBreakHandlers:
		a.Failure = handlerFailure{between(t, 0, 4), between(t, 1, 3), coin(t)}
	case actRestart:
	}
	return a
}

// timed has pauses on both sides of a tie (1 s), a lease (5 s), a burst (10 s)
// and the overlap of a quick reconcile (5 min).
func (d drawer[C]) timed(t *rapid.T) timed[C] {
	return timed[C]{oneOf(t, 0, 2000, 1, 11_000, 400, 1000, 1001, 600_000), d.change(t, d.network), oneOf(t, false, false, true)}
}

func (d drawer[C]) race(t *rapid.T) *race[C] {
	if d.scope == deliveriesOnly || !oneOf(t, false, true, true, true, true) {
		return nil
	}
	r := &race[C]{Changes: rapid.SliceOfN(rapid.Custom(d.timed), 1, 2).Draw(t, "")}
	if d.scope == withFailures {
		r.Overtake, r.Stop = oneOf(t, true, true, false), oneOf(t, false, false, false, false, true)
	}
	return r
}
