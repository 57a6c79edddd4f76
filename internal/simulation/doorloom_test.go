package simulation

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

var doorloomExpected = []string{"events superseded", "events dead-lettered", "late events applied in part"}

func TestDoorloomHelpersEndEqualToTheVendor(t *testing.T) {
	all := doorloomHistories(withRaces)
	check(t, size{quick: 500, long: 100_000}, doorloomExpected, func(t *rapid.T, seen *tally) {
		h, s := all.Draw(t, "history"), newStage(t, seen)
		v := newDoorloomVendor(s, h.Setup)
		play(s, v, newDoorloomHelpers(v), h.Rounds, s.mustEqual)
	})
}

func TestDoorloomReceiversEndEqualToTheVendor(t *testing.T) {
	all := doorloomHistories(withFailures)
	checkReceivers(t, doorloomExpected, func(s *stage, db *database) { playDoorloomReceivers(s, db, all.Draw(s.t, "history")) })
}

func playDoorloomReceivers(s *stage, db *database, h doorloomHistory) {
	v := newDoorloomVendor(s, h.Setup)
	play(s, v, newDoorloomReceivers(v, db), h.Rounds, s.mustEqual)
}

func (v *doorloomVendor) client(via *http.Client) *doorloom.Client {
	client, err := doorloom.NewClient(doorloom.Config{APIKey: v.APIKey, BaseURL: v.URL, HTTPClient: via, Clock: doorloomtest.NewClock(epoch), Retry: briefRetries})
	require.NoError(v.t, err)
	return client
}

// doorloomFacts returns what an application stores of an event.
func doorloomFacts(s *stage, event doorloom.Event) state {
	facts, meta := state{}, event.Meta()
	set := func(name, value string) { facts[fact(meta.Property.ID, name)] = value }
	if meta.Late {
		s.seen.add("late events applied in part")
	}
	switch e := event.(type) {
	case doorloom.AvailabilityChanged:
		for _, n := range e.Dates {
			set("free "+n.Date.String(), strconv.Itoa(n.AvailableUnits.Or(-1)))
		}
		if !e.Late {
			set("units on sale", liveUnits(e.Units))
		}
	case doorloom.RatesChanged:
		for _, n := range e.Dates {
			set("price "+n.Date.String(), n.BasePrice.String())
		}
	case doorloom.RestrictionsChanged:
		for _, n := range e.Dates {
			set("rules "+n.Date.String(), fmt.Sprint(n.MinNights.Or(-1), n.StopSell.Or(false)))
		}
	case doorloom.InventoryChanged:
		set("units", liveUnits(e.Units))
	case doorloom.PropertyChanged:
		var property struct{ Name string }
		if err := json.Unmarshal(e.Data, &property); err != nil {
			s.t.Error(err)
		}
		set("name", property.Name)
	case doorloom.BookingChanged:
		b := e.Booking
		facts[bookingFact(b.ID)] = fmt.Sprintln(b.Revision, b.Status, b.CheckIn, b.CheckOut)
	}
	if w := meta.Window; w != (doorloom.Window{}) {
		nights := len(facts)
		if _, ok := facts[fact(meta.Property.ID, "units on sale")]; ok {
			nights--
		}
		assert.Equal(s.t, w.To.Sub(w.From)+1, nights, "replacing the window %v would drop nights", w)
	}
	return facts
}

func liveUnits(units []doorloom.Unit) string {
	var ids []string
	for _, u := range units {
		if !u.Deleted.Or(false) {
			ids = append(ids, u.ExternalID)
		}
	}
	return fmt.Sprint(ids)
}

// doorloomMemory is a mirror that passes delivered and listed events to one rule.
type doorloomMemory struct {
	*memory
	client *doorloom.Client
	rule   func(doorloom.Event)
}

func newDoorloomMemory(v *doorloomVendor, rule func(doorloom.Event)) doorloomMemory {
	handle := func(_ context.Context, m message) error {
		e, err := doorloom.ParseEvent(m.body)
		if err == nil {
			rule(e)
		}
		return err
	}
	return doorloomMemory{newMemory(v.stage, handle), v.client(&http.Client{Transport: direct{v.Server}}), rule}
}

// replay returns the last sequence that was listed.
func (m doorloomMemory) replay(ctx context.Context, after int64) (through int64, err error) {
	for e, err := range m.client.Events.List(ctx, after) {
		if err != nil {
			return through, err
		}
		m.rule(e)
		through = e.Meta().Sequence
	}
	return through, nil
}

// doorloomHelpers uses Marks and Cursor alone: it does not even skip repeats by id.
type doorloomHelpers struct {
	doorloomMemory
	applied map[string]bool
}

func newDoorloomHelpers(v *doorloomVendor) *doorloomHelpers {
	h := &doorloomHelpers{applied: map[string]bool{}}
	h.doorloomMemory = newDoorloomMemory(v, h.admit)
	return h
}

func (h *doorloomHelpers) admit(e doorloom.Event) {
	edit(h.memory, "cursor", func(c *doorloom.Cursor) { c.Observe(e.Meta().Sequence) })
	edit(h.memory, doorloom.OrderKey(e), func(marks *doorloom.Marks) {
		parts := marks.Admit(e)
		if len(parts) > 0 {
			require.False(h.t, h.applied[e.Meta().ID], "event %d applied twice", e.Meta().Sequence)
			h.applied[e.Meta().ID] = true
		}
		for _, part := range parts {
			maps.Copy(h.held, doorloomFacts(h.stage, part))
		}
	})
}

func (h *doorloomHelpers) catchUp(ctx context.Context, _ int, _ bool) error {
	var from int64
	edit(h.memory, "cursor", func(c *doorloom.Cursor) { from = c.Position })
	through, err := h.replay(ctx, from)
	if err != nil {
		return err
	}
	edit(h.memory, "cursor", func(c *doorloom.Cursor) {
		c.Pass(through)
		require.Equal(h.t, c.Highest, c.Position, "a gap outlasted the listing")
	})
	return nil
}

type doorloomReceivers struct {
	replicas[*doorloom.Receiver]
	vendor *doorloomVendor
	// rebuilt is set once a handler may rightly get an event again.
	rebuilt bool
}

func newDoorloomReceivers(v *doorloomVendor, db *database) *doorloomReceivers {
	r, client := &doorloomReceivers{vendor: v}, v.client(nil)
	start := func(pool *sql.DB) *doorloom.Receiver {
		receiver, err := doorloom.NewReceiver(v.t.Context(), doorloom.ReceiverConfig{
			DB: pool, Clock: v.clock, Logger: silent, Options: receiverOptions, OnOther: r.handle,
		})
		require.NoError(v.t, err)
		_, err = receiver.Add(v.t.Context(), doorloom.Account{Name: r.account, Client: client, Secrets: []string{v.Secret}})
		require.NoError(v.t, err)
		return receiver
	}
	r.open(v.stage, db, start, func(body []byte) *http.Request { return v.Webhook(doorloomtest.Event{Body: body}) })
	return r
}

// handle counts an effect for each window, since a late event comes in parts.
func (r *doorloomReceivers) handle(ctx context.Context, tx *sql.Tx, e doorloom.Event) error {
	return r.write(ctx, tx, doorloomFacts(r.stage, e), fmt.Sprint(e.Meta().Sequence, e.Meta().Window))
}

func (r *doorloomReceivers) catchUp(ctx context.Context, replica int, _ bool) error {
	return r.receivers[replica].CatchUp(ctx, r.account)
}

func (r *doorloomReceivers) rebuild(ctx context.Context, replica int) error {
	r.rebuilt = true
	result, err := r.receivers[replica].Rebuild(ctx, r.account, doorloom.RebuildOptions{})
	if result.Queued > 0 {
		r.seen.add("rebuilds that queued events")
	}
	return err
}

func (*doorloomReceivers) override(error) bool { return false }

func (r *doorloomReceivers) audit() {
	require.Equal(r.t, int64(len(r.vendor.Events())), r.requireIdle().Cursor, "the cursor is not at the last sequence")
	if r.rebuilt {
		return
	}
	for effect, times := range r.effects() {
		require.Equal(r.t, "1", times, "the commits of event %s", effect)
	}
}
