package simulation

import (
	"net/http"
	"path"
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
}

type birpChange struct{ Kind, Resource, ID string }

func birpHistories(s scope) *rapid.Generator[history[birpSetup, birpChange]] {
	setup := func(t *rapid.T) birpSetup {
		return birpSetup{oneOf(t, anchored, anchored, anchored, anchored, unvouched, trusting), coin(t), oneOf(t, 100, 1, 2)}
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

// change creates the record if there is none to act on. During the read of a
// record it acts on that one.
func (v *birpVendor) change(c birpChange, during *http.Request) (lost bool) {
	if during != nil {
		if list, id := path.Split(during.URL.Path); list != "/" && id != anchor {
			c.Resource, c.ID = birpResources[strings.TrimSuffix(list, "/")], id
		}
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

func (v *birpVendor) state() state {
	facts := state{}
	for _, resource := range birpResources {
		for id, record := range v.Records(resource) {
			facts[recordFact(resource, id)] = string(record)
		}
	}
	return facts
}
