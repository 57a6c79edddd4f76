package simulation

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/birp/birptest"
)

// birpResources has one that has an updated_at and one that has none, by path.
var birpResources = map[string]string{"/orders": "order", "/stock-levels": "stock_level"}

// witness is how a history gets a 404, or a listing with no held record, believed.
type witness string

const (
	// anchored keeps a record of each resource that is never deleted.
	anchored witness = "anchor"
	trusting witness = "TrustAPI"
	// unvouched has neither, so it may be refused until TrustAPI is set.
	unvouched witness = "none"

	anchor = "anchor"
)

type birpSetup struct {
	Witness      witness
	WholeSeconds bool
	PageSize     int
	// CoarseAPI gives whole seconds in reads and lists only.
	CoarseAPI bool
	// SkewMillis is how far updated_at runs ahead of occurred_at.
	SkewMillis int
}

type birpChange struct{ Kind, Resource, ID string }

type birpHistory = history[birpSetup, birpChange]

func birpHistories(s scope) *rapid.Generator[birpHistory] {
	setup := func(t *rapid.T) birpSetup {
		setup := birpSetup{Witness: oneOf(t, anchored, anchored, anchored, anchored, unvouched, trusting), WholeSeconds: coin(t), PageSize: oneOf(t, 100, 1, 2)}
		if s != deliveriesOnly { // BIRP's own rules do not claim to bear these.
			setup.CoarseAPI, setup.SkewMillis = coin(t), oneOf(t, 0, 5000, -5000, 700)
		}
		return setup
	}
	return histories(s, setup, func(t *rapid.T, _ network) birpChange {
		return birpChange{
			oneOf(t, "put", "delete", "put", "external ids", "step"),
			oneOf(t, "order", "stock_level"), oneOf(t, "a", "a", "b", "c"),
		}
	})
}

type birpVendor struct {
	*birptest.Server
	*stage
	changes int
	deleted map[string]bool
	sent    []birptest.Event
}

func newBIRPVendor(s *stage, setup birpSetup) *birpVendor {
	config := birptest.Config{Clock: s.clock, PageSize: setup.PageSize, OnReply: s.onReply}
	config.Skew = time.Duration(setup.SkewMillis) * time.Millisecond
	if setup.CoarseAPI {
		config.APIPrecision = time.Second
	}
	if setup.WholeSeconds {
		config.Precision = time.Second
	}
	v := &birpVendor{Server: birptest.NewServer(config), stage: s, deleted: map[string]bool{}}
	s.t.Cleanup(v.Close)
	if setup.Witness == anchored {
		require.NoError(s.t, v.Put("order", anchor, nil))
		require.NoError(s.t, v.Put("stock_level", anchor, nil))
		s.clock.Advance(time.Hour)
	}
	return v
}

// target returns the record that an event is about, unless that is an anchor.
func (v *birpVendor) target(m *message) (resource, id string, ok bool) {
	if m == nil {
		return "", "", false
	}
	var event struct {
		Type string
		Data struct{ ID string }
	}
	if err := json.Unmarshal(m.body, &event); err != nil {
		v.t.Error(err)
	}
	resource, _, _ = strings.Cut(event.Type, ".")
	return resource, event.Data.ID, event.Data.ID != anchor
}

func (v *birpVendor) concerns(r *http.Request, aim *message) bool {
	resource, id, aimed := v.target(aim)
	list := strings.TrimSuffix(r.URL.Path, "/"+id)
	return !aimed || birpResources[list] == resource
}

// change creates the record if there is none to act on.
func (v *birpVendor) change(c birpChange, aim *message) (lost bool) {
	if resource, id, aimed := v.target(aim); aimed {
		c.Resource, c.ID = resource, id
	}
	v.changes++ // It makes each value new, so that a stale one shows.
	name, value := recordFact(c.Resource, c.ID), map[string]string{"version": strconv.Itoa(v.changes)}
	var err error
	switch {
	case c.Kind == "put" || v.Records(c.Resource)[c.ID] == nil:
		if v.deleted[name] {
			v.seen.add("records revived")
		}
		err, v.deleted[name] = v.Put(c.Resource, c.ID, value), false
	case c.Kind == "delete":
		err, v.deleted[name] = v.Delete(c.Resource, c.ID), true
	case c.Kind == "external ids":
		err = v.SetExternalIDs(c.Resource, c.ID, value)
	default:
		err = v.Step(c.Resource, c.ID, "confirmed")
	}
	assert.NoError(v.t, err)
	return false
}

func (v *birpVendor) take() (events []message) {
	for _, e := range v.Take() {
		v.sent, events = append(v.sent, e), append(events, message{e.ID, e.Body})
	}
	return events
}

func recordFact[R ~string](resource R, id string) string { return string(resource) + " " + id }

var fraction = regexp.MustCompile(`\.\d+Z"`)

// content leaves out the fraction of updated_at, which the API may not give. No two
// states of a record differ in that alone.
func content(record json.RawMessage) string { return fraction.ReplaceAllString(string(record), `Z"`) }

func (v *birpVendor) state() state {
	facts := state{}
	for _, resource := range birpResources {
		for id, record := range v.Records(resource) {
			facts[recordFact(resource, id)] = content(record)
		}
	}
	return facts
}
