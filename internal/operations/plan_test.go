package operations

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxJumps keeps a history well within the retention, past which a repeat is no longer recognised.
	maxJumps = 10 * day
	// The first of the accounts is healthy: its handlers, After and API never misbehave.
	accounts, healthy = 3, 0
)

// plan is all that a seed decides.
type plan struct {
	vendor string
	length time.Duration
	// work is how long a handler takes. A handlerTimeout of 0 is the default.
	work, handlerTimeout time.Duration
	// jumps adds up the days that pass.
	jumps time.Duration
	hosts []hostPlan
	acts  []act
}

// hostPlan is a place for one replica at a time. The first host's comes to have every handler.
type hostPlan struct {
	skew    time.Duration
	release release
}

// release is which handlers a replica has, beside those that all have.
type release struct{ newer, after bool }

var complete = release{newer: true, after: true}

type kind string

const (
	traffic kind = "traffic"

	deploy kind = "deploy"
	crash  kind = "crash and restart"

	snapshot kind = "snapshot"
	restore  kind = "restore"
	dbDown   kind = "database down"

	freeze     kind = "freeze"
	partition  kind = "all connections silent"
	silenceOne kind = "one connection silent"
	cutOne     kind = "one connection cut"

	daysPass kind = "days pass"

	handlerFails        kind = "handler fails"
	handlerPanics       kind = "handler panics"
	handlerHangs        kind = "handler hangs"
	handlerIgnoresCtx   kind = "handler hangs past its context"
	handlerSets         kind = "handler changes settings"
	handlerCommits      kind = "handler commits"
	handlerCommitsFails kind = "handler commits and fails"
	handlerRollsBack    kind = "handler rolls back"
	handlerCommitsSQL   kind = "handler commits in SQL"
	handlerRollsBackSQL kind = "handler rolls back in SQL"
	afterFails          kind = "After fails"
	afterHangs          kind = "After hangs"
	apiHangs            kind = "API hangs"
	apiFails            kind = "API fails"
	apiAsksToWait       kind = "API asks to wait"
)

var (
	linkFaults    = []kind{freeze, freeze, partition, silenceOne, cutOne, cutOne}
	handlerFaults = []kind{
		handlerFails, handlerPanics, handlerHangs, handlerIgnoresCtx, handlerSets, handlerSets,
		handlerCommits, handlerCommitsFails, handlerRollsBack, handlerCommitsSQL, handlerRollsBackSQL,
	}
	outsideFaults = []kind{afterFails, afterFails, afterHangs, afterHangs, apiHangs, apiFails, apiAsksToWait}
	// families are switched on and off together, so that some histories have much of one.
	families = [][]kind{{deploy, deploy, crash}, {restore, restore, dbDown}, linkFaults, linkFaults, handlerFaults, outsideFaults, {daysPass}}
)

// act is one line of the timetable.
type act struct {
	at, lasts     time.Duration
	kind          kind
	host, account int
	// steps is how many of the replica's sends to and replies from the database come before a link's fault.
	steps   int
	release release
	jump    time.Duration
	changes []change
}

// change is something that happens at the vendor, and how its events are delivered.
type change struct {
	account, kind, pick int
	// copies go to host and those after it. With none, the events are lost.
	host, copies int
	delay        time.Duration
}

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, values ...T) T { return values[d.IntN(len(values))] }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Float64() * float64(limit)).Truncate(time.Millisecond)
}

func (d dice) release() release {
	return oneOf(d, complete, complete, release{}, release{}, release{newer: true}, release{after: true})
}

// newPlan spreads a history over length. Only a history that has the time waits out default time-outs.
func newPlan(seed uint64, length time.Duration) plan {
	d := dice{rand.New(rand.NewPCG(seed, 0))} //nolint:gosec // It must repeat.
	p := plan{
		vendor: []string{"doorloom", "birp"}[seed%2], length: length,
		work: oneOf(d, 0, 2*time.Millisecond, 20*time.Millisecond), handlerTimeout: min(length/4, 2*time.Second),
	}
	patient := d.IntN(8) == 0
	skew := oneOf(d, 0, 10*time.Second, 10*time.Minute, 4*time.Hour)
	for range 2 + d.IntN(2) {
		p.hosts = append(p.hosts, hostPlan{d.upTo(2*skew) - skew, d.release()})
	}
	if d.IntN(4) > 0 {
		p.hosts[0].release = complete
	} else {
		p.acts = append(p.acts, act{at: d.upTo(length / 3), kind: deploy, release: complete})
	}
	chosen := [][]kind{oneOf(d, families...), oneOf(d, families...), oneOf(d, families...), oneOf(d, families...)}[:1+d.IntN(4)]
	for range 3 + d.IntN(8) {
		p.addFault(d, oneOf(d, oneOf(d, chosen...)...))
	}
	for range 8 {
		p.addTraffic(d, d.upTo(length), -1)
	}
	hangs := slices.ContainsFunc(p.acts, func(a act) bool { return a.kind == handlerHangs || a.kind == handlerIgnoresCtx })
	if length >= 10*time.Second && (patient || !hangs) { // A short time-out would hide what waits behind a hang.
		p.handlerTimeout = 0
	}
	slices.SortStableFunc(p.acts, func(a, b act) int { return cmp.Compare(a.at, b.at) })
	return p
}

// addFault adds traffic too, so that the fault meets work.
func (p *plan) addFault(d dice, k kind) {
	a := act{at: d.upTo(p.length), kind: k}
	lasts, busy := d.upTo(p.length-a.at), -1
	switch {
	case k == deploy, k == crash:
		a.host, a.release = d.IntN(len(p.hosts)), d.release()
		if a.host == 0 {
			a.release = complete
		}
	case k == restore:
		if at := a.at - oneOf(d, d.upTo(time.Second), d.upTo(p.length)); at > 0 {
			p.acts = append(p.acts, act{at: at, kind: snapshot})
			p.addTraffic(d, max(at-d.upTo(4*p.work+time.Millisecond), 0), -1)
		}
		p.addTraffic(d, a.at+d.upTo(4*p.work+10*time.Millisecond), -1)
	case k == dbDown:
		a.lasts = lasts / 2
	case k == daysPass:
		a.jump = min(oneOf(d, 22*time.Hour, 30*time.Hour, 30*time.Hour, 80*time.Hour), maxJumps-p.jumps)
		p.jumps += a.jump
		p.acts = append(p.acts, act{at: a.at / 2, lasts: a.at/2 + lasts/2, kind: oneOf(d, afterFails, handlerFails, apiFails), account: 2})
		p.addTraffic(d, a.at*3/4, 2)
	case slices.Contains(linkFaults, k):
		a.host, a.steps, a.lasts = d.IntN(len(p.hosts)), d.IntN(120), lasts
		p.addTraffic(d, a.at+d.upTo(lasts/2), healthy)
	default:
		a.account, a.lasts = 1+d.IntN(accounts-1), lasts
		if k == handlerHangs || k == handlerIgnoresCtx { // Enough accounts that hang would take any number of workers.
			a.account = 1
		}
		if k == apiHangs || k == apiFails || k == apiAsksToWait { // Every account is then due a catch-up.
			a.jump = 20 * time.Minute
		}
		busy = a.account
		p.addTraffic(d, a.at+d.upTo(lasts/2), healthy)
	}
	p.acts = append(p.acts, a)
	if busy < 0 && !slices.Contains(linkFaults, k) {
		a.at = max(a.at-d.upTo(4*p.work+time.Millisecond), 0)
	}
	p.addTraffic(d, a.at, busy)
}

// addTraffic adds a burst of changes to one account, or to any if that is negative.
func (p *plan) addTraffic(d dice, at time.Duration, account int) {
	a := act{at: at, kind: traffic}
	for range 1 + d.IntN(10) {
		c := change{
			account: account, kind: d.IntN(changeKinds), pick: d.IntN(3), host: d.IntN(len(p.hosts)),
			copies: oneOf(d, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 0), delay: oneOf(d, 0, 0, 0, d.upTo(p.length/10)),
		}
		if account < 0 {
			c.account = d.IntN(accounts)
		}
		a.changes = append(a.changes, c)
	}
	p.acts = append(p.acts, a)
}

// mixesReleases reports whether any replica ever lacks a handler.
func (p plan) mixesReleases() bool {
	return slices.ContainsFunc(p.hosts, func(h hostPlan) bool { return h.release != complete }) ||
		slices.ContainsFunc(p.acts, func(a act) bool { return (a.kind == deploy || a.kind == crash) && a.release != complete })
}

// mayForgetAt reports whether a restore at that time may undo the declaration of a handler. It
// may if every replica has had time to learn of the others, and none starts just afterwards.
func (p plan) mayForgetAt(at time.Duration) bool {
	const learning = 5 * time.Second
	unsettles := func(a act) bool {
		starts := (a.kind == deploy || a.kind == crash) && (at-a.at).Abs() < learning
		return starts || a.kind == dbDown || slices.Contains(linkFaults, a.kind)
	}
	return *forget || !p.mixesReleases() || (at > learning && !slices.ContainsFunc(p.acts, unsettles))
}

// spread is how far apart the hosts' clocks are.
func (p plan) spread() time.Duration {
	bySkew := func(a, b hostPlan) int { return cmp.Compare(a.skew, b.skew) }
	return slices.MaxFunc(p.hosts, bySkew).skew - slices.MinFunc(p.hosts, bySkew).skew
}

func (p plan) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s for %v; handlers take %v; HandlerTimeout %v\n", p.vendor, p.length, p.work, p.handlerTimeout)
	for i, h := range p.hosts {
		fmt.Fprintf(&text, "host %d: skew %v, release %+v\n", i, h.skew, h.release)
	}
	for _, a := range p.acts {
		fmt.Fprintf(&text, "%9v %v\n", a.at, a)
	}
	return text.String()
}

func (a act) String() string {
	switch {
	case a.kind == traffic:
		return fmt.Sprintf("traffic (account kind pick host copies delay): %v", a.changes)
	case a.kind == deploy, a.kind == crash:
		return fmt.Sprintf("%s on host %d: %+v", a.kind, a.host, a.release)
	case a.kind == daysPass:
		return fmt.Sprintf("%s: %v", a.kind, a.jump)
	case slices.Contains(linkFaults, a.kind):
		return fmt.Sprintf("%s on host %d after %d steps, for %v", a.kind, a.host, a.steps, a.lasts)
	case a.account != healthy:
		return fmt.Sprintf("%s in account %d, for %v", a.kind, a.account, a.lasts)
	}
	return fmt.Sprintf("%s, for %v", a.kind, a.lasts)
}
