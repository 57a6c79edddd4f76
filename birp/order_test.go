package birp_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/birp"
)

// orderedEvent is about the record "1". Its times are clock times on one day,
// and its updated_at is left out if empty.
func orderedEvent(t require.TestingT, name, occurred, updated, content string) birp.Event {
	if updated != "" {
		updated = `"updated_at":"2026-10-01T` + updated + `",`
	}
	event, err := birp.ParseEvent(nil, fmt.Appendf(nil,
		`{"id":"e","type":%q,"occurred_at":"2026-10-01T%s","data":{"id":"1",%s"content":%s}}`, name, occurred, updated, content))
	require.NoError(t, err)
	return event
}

// admitStored passes marks through JSON first, as a caller's storage would.
func admitStored(t require.TestingT, marks *birp.Marks, event birp.Event) birp.Decision {
	data, err := json.Marshal(marks)
	require.NoError(t, err)
	*marks = birp.Marks{}
	require.NoError(t, json.Unmarshal(data, marks))
	return marks.Admit(event)
}

func TestLastEventIsDecidedByWhatCameBefore(t *testing.T) {
	updated := func(occurred, at, content string) birp.Event {
		return orderedEvent(t, "order.updated", occurred, at, content)
	}
	deleted := func(occurred string) birp.Event { return orderedEvent(t, "order.deleted", occurred, "", "0") }
	level := func(action, occurred string) birp.Event {
		return orderedEvent(t, "stock_level."+action, occurred, "", "0")
	}
	const early, middle, late = "10:00:00Z", "10:05:00Z", "10:10:00Z"
	held := updated(middle, middle, `{"a":"x","b":9007199254740993}`)
	skip, apply, unsure := birp.Decision{}, birp.Decision{Apply: true}, birp.Decision{Apply: true, Unsure: true}
	type events = []birp.Event
	for name, c := range map[string]struct {
		events events
		want   birp.Decision
	}{
		"later updated_at":                 {events{held, updated(late, late, "2")}, apply},
		"equal updated_at, same content":   {events{held, updated(late, middle, `{ "b":9007199254740993, "a":"\u0078" }`)}, apply},
		"equal updated_at, other content":  {events{held, updated(late, middle, `{"a":"x","b":9007199254740992}`)}, unsure},
		"equal updated_at at another zone": {events{held, updated(late, "03:05:00-07:00", "2")}, unsure},
		"older updated_at":                 {events{held, updated(late, "10:04:59Z", "2")}, skip},
		"fraction after a whole second":    {events{held, updated(late, "10:05:00.3Z", "2")}, unsure},
		"fraction before a whole second":   {events{held, updated(late, "10:04:59.999Z", "2")}, birp.Decision{Unsure: true}},
		"whole second before a fraction":   {events{updated(late, "10:05:00.3Z", "2"), held}, birp.Decision{Unsure: true}},
		"older fraction":                   {events{updated(late, "10:05:00.8Z", "2"), updated(late, "10:05:00.3Z", "1")}, skip},
		"microseconds after milliseconds":  {events{updated(late, "10:05:00.123Z", "2"), updated(late, "10:05:00.123456Z", "1")}, unsure},
		"deletion before an updated_at":    {events{updated(early, "10:00:05Z", "1"), deleted("10:00:03Z")}, unsure},
		"older updated_at at another zone": {events{held, updated(late, "17:00:00+07:00", "2")}, skip},
		"no updated_at":                    {events{held, updated(late, "", "2")}, unsure},
		"update from before a deletion":    {events{deleted(late), held}, skip},
		"update from after a deletion":     {events{deleted(early), held}, apply},
		"update tied with a deletion":      {events{deleted("10:04:59Z"), held}, unsure},
		"update between two deletions":     {events{deleted(late), deleted(early), held}, skip},
		"deletion of a record never seen":  {events{deleted(early)}, apply},
		"deletion from before a creation":  {events{orderedEvent(t, "order.created", middle, middle, "1"), deleted(early)}, skip},
		"deletion from before a skip":      {events{held, updated(late, early, "2"), deleted("10:07:00Z")}, skip},
		"deletion tied with an update":     {events{held, deleted("10:05:01Z")}, unsure},
		"deletion tied, but a bit earlier": {events{held, deleted("10:04:59.5Z")}, birp.Decision{Unsure: true}},
		"deletion just past a tie":         {events{held, deleted("10:05:01.001Z")}, apply},
		"step with an old record":          {events{held, orderedEvent(t, "order.confirmed", late, early, "2")}, skip},
		"late stock level":                 {events{level("deleted", late), level("updated", early)}, unsure},
		"late deletion of a stock level":   {events{level("updated", late), level("deleted", early)}, unsure},
		"undeclared resource":              {events{orderedEvent(t, "x.deleted", late, "", "0"), orderedEvent(t, "x.created", early, early, "0")}, apply},
	} {
		var marks birp.Marks
		var got birp.Decision
		for _, event := range c.events {
			got = admitStored(t, &marks, event)
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestReadOutranksOlderEvents(t *testing.T) {
	event := orderedEvent(t, "product.updated", "10:00:00Z", "10:00:00Z", "1")
	var newer, gone birp.Marks
	newer.RecordRead([]byte(`{"id":"1"}`), tenOClock.Add(time.Minute))
	assert.Equal(t, birp.Decision{}, admitStored(t, &newer, event))
	assert.True(t, admitStored(t, &newer, orderedEvent(t, "product.deleted", "10:00:30Z", "", "0")).Unsure)
	gone.RecordRead(nil, time.Time{})
	assert.True(t, admitStored(t, &gone, event).Unsure)
}

func TestStoredAliveOfUnknownKindOnlyRaisesDoubt(t *testing.T) {
	const stored = `{"held":true,"updated_at":"2026-10-01T10:00:05Z","hash":"x","alive":"2026-10-01T10:00:05Z"}`
	for occurred, want := range map[string]birp.Decision{"10:00:03Z": {Apply: true, Unsure: true}, "10:00:07Z": {Apply: true}} {
		var marks birp.Marks
		require.NoError(t, json.Unmarshal([]byte(stored), &marks))
		assert.Equal(t, want, marks.Admit(orderedEvent(t, "product.deleted", occurred, "", "0")), occurred)
	}
}

func TestSettleBelievesNotFoundOnlyAfterADeletionEvent(t *testing.T) {
	client, fake := exampleClient()
	defer fake.Close()
	var marks birp.Marks
	marks.Admit(orderedEvent(t, "stock_level.updated", "10:00:00Z", "", "1"))
	_, err := marks.Settle(t.Context(), client, birp.StockLevel, "1")
	require.ErrorIs(t, err, birp.ErrUntrusted)
	require.ErrorIs(t, err, birp.ErrNotFound)
	require.True(t, marks.Held)

	marks.Admit(orderedEvent(t, "stock_level.deleted", "10:01:00Z", "", "0"))
	record, err := marks.Settle(t.Context(), client, birp.StockLevel, "1")
	require.NoError(t, err)
	require.Nil(t, record)
	require.False(t, marks.Held)
}

func TestOrderKeyKeepsResourcesApart(t *testing.T) {
	for name, want := range map[string]string{"product.created": "product/1", "order.confirmed": "order/1", "order.deleted": "order/1", "x.created": ""} {
		assert.Equal(t, want, birp.OrderKey(orderedEvent(t, name, "10:00:00Z", "", "0")))
	}
}

func TestEventsInAnyOrderEndAsTheLastChangeWithoutARead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var events []birp.Event
		var want, got string // empty while there is no record
		for i := range rapid.IntRange(1, 10).Draw(t, "changes") {
			at := tenOClock.Add(time.Duration(i) * 2 * time.Second).In(time.FixedZone("", 1800*rapid.IntRange(-18, 24).Draw(t, "zone"))).Format("15:04:05Z07:00")
			event := orderedEvent(t, "category.updated", at, at, strconv.Itoa(i))
			if want != "" && rapid.Bool().Draw(t, "delete") {
				event, want = orderedEvent(t, "category.deleted", at, "", "0"), ""
			} else {
				want = string(event.Data)
			}
			events = append(events, event, event)
		}
		var marks birp.Marks
		for _, event := range rapid.Permutation(events).Draw(t, "order") {
			decision := admitStored(t, &marks, event)
			require.False(t, decision.Unsure)
			if decision.Apply && event.Kind == birp.KindDeletion {
				got = ""
			} else if decision.Apply {
				got = string(event.Data)
			}
			require.Equal(t, got != "", marks.Held)
		}
		require.Equal(t, want, got)
	})
}
