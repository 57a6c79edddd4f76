package operations

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/kit"
)

const (
	// patience is how long the replicas have for each part of settling.
	patience = 90 * time.Second
	// The documented times after which a failing event is parked, and After is no longer rerun.
	retriedFor, keyLife = 3 * day, 23 * time.Hour
)

// settle lets the faults end, and the replicas finish through Run alone.
func (w *world) settle() {
	acted := make(chan struct{})
	go func() {
		w.acting.Wait()
		close(acted)
	}()
	select {
	case <-acted:
	case <-time.After(w.plan.length + patience):
		require.Fail(w.t, "a delivery or a deploy never succeeded")
	}

	w.log.Info("the faults are over")
	w.eventually(w.idle)

	// What no delivery brought takes a catch-up, by a replica that has every handler.
	w.log.Info("the deploy is finished, and a day passes")
	for host := range w.hosts {
		if w.on(host).release != complete {
			w.deploy(host, complete, false)
		}
	}
	w.jumped.Add(int64(day + w.plan.spread()))
	w.eventually(func() error {
		if err := errors.Join(w.idle(), w.holdsVendorState()); err != nil {
			return err
		}
		return w.idle()
	})
}

// eventually moves the clocks on, ever faster, so that backoffs take little time.
func (w *world) eventually(check func() error) {
	deadline, jump := w.elapsed()+patience, time.Minute
	for err := check(); err != nil; err = check() {
		if w.elapsed() > deadline {
			require.NoError(w.t, err, "it did not settle")
		}
		w.jumped.Add(int64(jump))
		jump = min(2*jump, time.Hour)
		sleep(w.ctx, 4*tick)
	}
}

// idle returns nil if nothing is left in the queue.
func (w *world) idle() error {
	operator := w.on(0).receiver
	stats, err := operator.Stats(w.ctx)
	if err != nil {
		return err
	}
	if len(stats) != accounts {
		return fmt.Errorf("only %d accounts are served", len(stats))
	}
	if !slices.ContainsFunc(stats, func(s kit.Stats) bool { return s.Pending+s.Parked > 0 }) {
		return nil
	}
	for parked, err := range operator.Parked(w.ctx) {
		if err == nil {
			err = w.release(operator, parked)
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("work is left: %+v", stats)
}

// release does what a person would for a parked event, and objects if it should not have needed one.
func (w *world) release(operator kit.Operator, p kit.ParkedEvent) (err error) {
	w.log.Info("the operator finds", "event_id", p.EventID, "in_doubt", p.InDoubt, "committed", p.Committed, "reason", p.Reason)
	// ReceivedAt is on one host's clock, and the age is the most that any two others could make it.
	age, ended := w.on(0).clock.Now().Sub(p.ReceivedAt)+2*w.plan.spread(), false
	w.locked(func() {
		event := p.EventID
		if w.byID[event] == nil { // It names a record that a reconcile found.
			event = ""
		}
		ended = w.enders[ender{accountOf(p.Account), event}]
	})
	if p.InDoubt && p.Committed {
		w.seen.add("Afters in doubt", 1)
		assert.Greater(w.t, age, keyLife, "the After of %s is in doubt too soon: %s", p.EventID, p.Reason)
		w.locked(func() { w.doubted[p.EventID] = true })
	} else {
		w.seen.add("events parked", 1)
		assert.True(w.t, ended || (!p.InDoubt && age > retriedFor), "%s is parked without cause: %s", p.EventID, p.Reason)
	}
	if p.InDoubt { // No handler here writes once it has rolled back.
		_, err = operator.Resolve(w.ctx, kit.Filter{ID: p.ID}, p.Committed)
		return err
	}
	return operator.Retry(w.ctx, p.ID)
}

func (w *world) holdsVendorState() error {
	all, err := selectAll(w.db.admin, `SELECT account, name, value FROM held`)
	held, want := map[string]string{}, map[string]string{}
	for _, row := range all {
		held[fmt.Sprint(row[0], " ", row[1])] = row[2].(string)
	}
	for account := range accounts {
		for name, value := range w.vendor.state(account) {
			want[accountName(account)+" "+name] = value
		}
	}
	names := maps.Clone(held)
	maps.Copy(names, want)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if held[name] != want[name] {
			err = errors.Join(err, fmt.Errorf("%s is held as %q, and the vendor has %q", name, held[name], want[name]))
		}
	}
	return err
}
