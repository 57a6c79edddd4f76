package simulation

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
)

func TestBIRPHelpersEndEqualToTheVendor(t *testing.T) {
	all, expected := birpHistories(withRaces), []string{"records revived", "unsure events", "replies raced"}
	check(t, size{quick: 500, long: 100_000}, expected, func(t *rapid.T, seen *tally) {
		h, s := all.Draw(t, "history"), newStage(t, seen)
		v := newBIRPVendor(s, h.Setup)
		play(s, v, newBIRPHelpers(v), h.Rounds, s.mustEqual)
	})
}

func TestBIRPReceiversEndEqualToTheVendor(t *testing.T) {
	all := birpHistories(withFailures)
	checkReceivers(t, []string{"records revived", "steps applied once", "replies raced"}, func(s *stage, db *database) {
		playBIRPReceivers(s, db, all.Draw(s.t, "history"))
	})
}

func playBIRPReceivers(s *stage, db *database, h birpHistory) {
	v := newBIRPVendor(s, h.Setup)
	play(s, v, newBIRPReceivers(v, db, h.Setup.Witness), h.Rounds, s.mustEqual)
}

func (v *birpVendor) client(via *http.Client) *birp.Client {
	client, err := birp.NewClient(birp.Config{APIKey: v.APIKey, BaseURL: v.URL, HTTPClient: via, Clock: birptest.NewClock(epoch), Retry: briefRetries})
	require.NoError(v.t, err)
	return client
}

// birpRecord has no raw form if the record is gone.
type birpRecord struct {
	ID        string    `json:"id"`
	UpdatedAt time.Time `json:"updated_at"`
	raw       json.RawMessage
}

// birpMemory is the base of a mirror that reads and lists by itself.
type birpMemory struct {
	*memory
	client *birp.Client
}

func newBIRPMemory(v *birpVendor, rule func(context.Context, birp.Event)) birpMemory {
	handle := func(ctx context.Context, m message) error {
		e, err := birp.ParseEvent(nil, m.body)
		if err == nil {
			rule(ctx, e)
		}
		return err
	}
	return birpMemory{newMemory(v.stage, handle), v.client(&http.Client{Transport: direct{v.Server}})}
}

func (m birpMemory) decode(raw json.RawMessage) birpRecord {
	r := birpRecord{raw: raw}
	require.NoError(m.t, json.Unmarshal(raw, &r))
	return r
}

func (m birpMemory) read(ctx context.Context, resource birp.Resource, id string) birpRecord {
	raw, err := birp.Get[json.RawMessage](ctx, m.client, resource, id)
	if errors.Is(err, birp.ErrNotFound) {
		return birpRecord{ID: id}
	}
	require.NoError(m.t, err)
	return m.decode(raw)
}

// survey visits every listed record, and as gone each held one that is not listed.
func (m birpMemory) survey(ctx context.Context, visit func(birp.Resource, birpRecord)) error {
	for _, resource := range []birp.Resource{birp.Order, birp.StockLevel} {
		missing := maps.Clone(m.held)
		for raw, err := range birp.List[json.RawMessage](ctx, m.client, resource, birp.ListParams{}) {
			if err != nil {
				return err
			}
			r := m.decode(raw)
			delete(missing, recordFact(resource, r.ID))
			visit(resource, r)
		}
		for _, name := range slices.Sorted(maps.Keys(missing)) {
			if id, ok := strings.CutPrefix(name, recordFact(resource, "")); ok {
				visit(resource, birpRecord{ID: id})
			}
		}
	}
	return nil
}

func (m birpMemory) hold(resource birp.Resource, id string, raw json.RawMessage) {
	if name := recordFact(resource, id); raw == nil {
		delete(m.held, name)
	} else {
		m.held[name] = string(raw)
	}
}

func (m birpMemory) state() state {
	facts := state{}
	for name, raw := range m.held {
		facts[name] = content([]byte(raw))
	}
	return facts
}

// birpHelpers uses Marks alone: it does not even skip repeats by id.
type birpHelpers struct{ birpMemory }

func newBIRPHelpers(v *birpVendor) *birpHelpers {
	h := &birpHelpers{}
	h.birpMemory = newBIRPMemory(v, h.admit)
	return h
}

func (h *birpHelpers) admit(ctx context.Context, e birp.Event) {
	var d birp.Decision
	edit(h.memory, birp.OrderKey(e), func(marks *birp.Marks) { d = marks.Admit(e) })
	switch {
	case d.Unsure:
		h.seen.add("unsure events")
		h.settle(ctx, e)
	case !d.Apply:
		h.seen.add("stale events skipped")
	case e.Kind == birp.KindDeletion:
		h.hold(e.Resource, e.RecordID, nil)
	default:
		h.hold(e.Resource, e.RecordID, e.Data)
	}
}

// settle overrides a refused 404, since the path and the key are known to be right.
func (h *birpHelpers) settle(ctx context.Context, e birp.Event) {
	edit(h.memory, birp.OrderKey(e), func(marks *birp.Marks) {
		raw, err := marks.Settle(ctx, h.client, e.Resource, e.RecordID)
		if errors.Is(err, birp.ErrNotFound) {
			marks.RecordRead(nil, time.Time{})
		} else {
			require.NoError(h.t, err)
		}
		h.hold(e.Resource, e.RecordID, raw)
	})
}

func (h *birpHelpers) recordRead(resource birp.Resource, r birpRecord) {
	key := birp.OrderKey(birp.Event{Kind: birp.KindRecord, Resource: resource, RecordID: r.ID})
	edit(h.memory, key, func(marks *birp.Marks) { marks.RecordRead(r.raw, r.UpdatedAt) })
	h.hold(resource, r.ID, r.raw)
}

// catchUp takes each row as a read, since no event is admitted meanwhile.
func (h *birpHelpers) catchUp(ctx context.Context, _ int, _ bool) error {
	return h.survey(ctx, h.recordRead)
}

type birpReceivers struct {
	replicas[*birp.Receiver]
	witness witness
	// steps has the ids of the steps that were delivered, and afters of the events that After got.
	steps  state
	afters sync.Map
	index  outsideCopy
}

func newBIRPReceivers(v *birpVendor, db *database, w witness) *birpReceivers {
	r, client := &birpReceivers{witness: w, steps: state{}, index: outsideCopy{facts: state{}, newest: map[string]int{}}}, v.client(nil)
	handlers := birp.HandleRecords(
		func(ctx context.Context, tx *sql.Tx, record birp.Record[struct{}]) error {
			return r.write(ctx, tx, state{recordFact(record.Resource, record.ID): content(record.Raw)})
		},
		func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
			return r.write(ctx, tx, state{recordFact(d.Resource, d.ID): ""})
		})
	start := func(pool *sql.DB) *birp.Receiver {
		receiver, err := birp.NewReceiver(v.t.Context(), birp.ReceiverConfig{
			DB: pool, Clock: v.clock, Logger: silent, Options: receiverOptions,
			Records: map[birp.Resource]birp.RecordHandlers{birp.Order: handlers, birp.StockLevel: handlers},
			OnStep:  func(ctx context.Context, tx *sql.Tx, e birp.Event) error { return r.write(ctx, tx, nil, e.ID) },
			After:   r.after, AfterChange: r.afterChange,
		})
		require.NoError(v.t, err)
		_, err = receiver.Add(v.t.Context(), birp.Account{Name: r.account, Client: client, Secrets: []string{v.Secret}, TrustAPI: r.witness == trusting})
		require.NoError(v.t, err)
		return receiver
	}
	r.open(v.stage, db, start, func(body []byte) *http.Request { return v.Webhook(birptest.Event{Body: body}) })
	return r
}

func (r *birpReceivers) after(_ context.Context, e birp.Event) error {
	err := r.failIfDue()
	if err == nil {
		r.afters.Store(e.ID, true)
	}
	return err
}

// outsideCopy is what AfterChange keeps, with the highest version that it has had of each record.
type outsideCopy struct {
	sync.Mutex
	facts  state
	newest map[string]int
}

// afterChange fails, if it is due to, only after its write.
func (r *birpReceivers) afterChange(_ context.Context, c birp.Change) error {
	r.index.Lock()
	defer r.index.Unlock()
	name := recordFact(c.Resource, c.ID)
	delete(r.index.facts, name)
	if !c.Removed {
		var record struct {
			Version int `json:"version,string"`
		}
		if err := c.Decode(&record); err != nil {
			return err
		}
		assert.GreaterOrEqual(r.t, record.Version, r.index.newest[name], "AfterChange got an older %s", name)
		r.index.facts[name], r.index.newest[name] = content(c.Raw), record.Version
	}
	return r.failIfDue()
}

// state is compared with BIRP's, so the copy outside the database is too.
func (r *birpReceivers) state() state {
	held := r.replicas.state()
	r.index.Lock()
	defer r.index.Unlock()
	require.Equal(r.t, held, r.index.facts, "the copy that AfterChange keeps")
	return held
}

func (r *birpReceivers) rebuild(ctx context.Context, replica int) error {
	return r.receivers[replica].Rebuild(ctx, r.account)
}

func (r *birpReceivers) accept(replica int, m message) {
	if strings.Contains(string(m.body), `.confirmed"`) {
		r.steps[m.id] = "1"
	}
	r.replicas.accept(replica, m)
}

func (r *birpReceivers) catchUp(ctx context.Context, replica int, full bool) error {
	return r.receivers[replica].Reconcile(ctx, r.account, birp.ReconcileOptions{Full: full})
}

// override does what the refusal tells an operator to.
func (r *birpReceivers) override(err error) bool {
	if r.witness != unvouched || !errors.Is(err, birp.ErrUntrusted) {
		return false
	}
	r.seen.add("histories with no anchor refused until TrustAPI was set")
	r.witness = trusting
	r.restart(0)
	r.restart(1)
	return true
}

func (r *birpReceivers) audit() {
	r.requireIdle()
	require.Equal(r.t, r.steps, r.effects(), "the commits of each step")
	for id := range r.steps {
		_, ran := r.afters.Load(id)
		require.True(r.t, ran, "After never got the step %s", id)
		r.seen.add("steps applied once")
	}
}
