package birp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

const (
	sampleData  = `{"id":"p1","updated_at":"2026-10-01T10:00:00Z","name":"ชา 🍵","count":9007199254740993}`
	sampleEvent = `{"id":"e1","type":"product.updated","occurred_at":"2026-10-01T10:00:05Z","data":` + sampleData + `}`
)

func sampleWith(old, replacement string) string {
	return strings.Replace(sampleEvent, old, replacement, 1)
}

// parsedWithoutRaw checks an event's raw JSON against encoding/json's reading, and drops it.
func parsedWithoutRaw(t require.TestingT, body string) birp.Event {
	event, err := birp.ParseEvent(nil, []byte(body))
	require.NoError(t, err)
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(event.Raw, &members))
	require.Equal(t, strings.TrimLeft(body, "\ufeff"), string(event.Raw))
	require.Equal(t, strings.TrimPrefix(string(members["data"]), "null"), string(event.Data))
	event.Raw, event.Data = nil, nil
	return event
}

func TestKindPrintsAsAWord(t *testing.T) {
	assert.Equal(t, "other record deletion step", fmt.Sprintf("%v %v %v %v", birp.KindOther, birp.KindRecord, birp.KindDeletion, birp.KindStep))
}

func TestEveryKindOfEventDecodesWithDataBeforeOrAfterType(t *testing.T) {
	for name, kind := range map[string]birp.Kind{
		"product.created": birp.KindRecord, "category.updated": birp.KindRecord, "stock_level.updated": birp.KindRecord,
		"order.deleted": birp.KindDeletion, "order.confirmed": birp.KindStep, "invoice.created": birp.KindOther,
	} {
		resource, action, _ := strings.Cut(name, ".")
		want := birp.Event{
			ID: "e1", Type: name, Resource: birp.Resource(resource), Action: action, Kind: kind,
			OccurredAt: tenOClock.Add(5 * time.Second), RecordID: "p1", Untimed: resource == "stock_level",
		}
		if !want.Untimed {
			want.UpdatedAt = tenOClock
		}
		assert.Equal(t, want, parsedWithoutRaw(t, sampleWith("product.updated", name)))
		assert.Equal(t, want, parsedWithoutRaw(t, `{"data":`+sampleData+`,"occurred_at":"2026-10-01T10:00:05Z","type":"`+name+`","id":"e1"}`))
	}
}

func TestEventOfAnUnknownResourceMayHaveAnyData(t *testing.T) {
	for _, data := range []string{"null", "[1]", `"x"`, `{"id":{},"updated_at":5}`} {
		event := parsedWithoutRaw(t, `{"id":1,"type":"ping","occurred_at":"2026-10-01T10:00:00Z","data":`+data+`}`)
		assert.Equal(t, birp.Event{ID: "1", Type: "ping", OccurredAt: tenOClock}, event)
	}
}

func TestRespelledEventDecodesTheSame(t *testing.T) {
	want := parsedWithoutRaw(t, sampleEvent)
	rapid.Check(t, func(t *rapid.T) {
		require.Equal(t, want, parsedWithoutRaw(t, stub.Respell(t, []byte(sampleEvent))))
	})
}

func TestTimeMayHaveAnyOffsetAndFraction(t *testing.T) {
	for text, past := range map[string]time.Duration{
		"2026-10-01T15:30:00+05:30": 0, "2026-09-30T23:00:00-11:00": 0, "2026-10-01t10:00:00z": 0, "2026-10-01 10:00:00+00:00": 0,
		"2026-10-01T17:00:00+0700": 0, "2026-10-01T06:30:00.5-0330": time.Second / 2, "2026-10-01T10:00:00.000000001Z": 1,
	} {
		assert.Equal(t, tenOClock.Add(past), parsedWithoutRaw(t, sampleWith("2026-10-01T10:00:00Z", text)).UpdatedAt, text)
	}
}

func TestIntegersPast2To53SurviveAndTheEventOwnsItsBytes(t *testing.T) {
	body := []byte(sampleWith(`"p1"`, "18446744073709551617"))
	event, err := birp.ParseEvent(nil, body)
	require.NoError(t, err)
	clear(body)
	var record struct{ Count int64 }
	require.NoError(t, event.Decode(&record))
	assert.Equal(t, int64(1<<53+1), record.Count)
	assert.Equal(t, "18446744073709551617", event.RecordID)
}

func TestEventIDHeaderMustAgreeWithTheBody(t *testing.T) {
	for claimed, agrees := range map[string]bool{"e1": true, "e1,e1": true, "e2": false, "E1": false, "e1,e2": false} {
		header := http.Header{}
		for id := range strings.SplitSeq(claimed, ",") {
			header.Add("BIRP-Event-Id", id)
		}
		if _, err := birp.ParseEvent(header, []byte(sampleEvent)); agrees {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, birp.ErrInvalidEvent)
			require.ErrorContains(t, err, "BIRP-Event-Id")
		}
	}
}

func TestEventIDHeaderMaySpellANumberAsTheBodyDoes(t *testing.T) {
	body := []byte(sampleWith(`"id":"e1"`, `"id":12.0`))
	for claimed, agrees := range map[string]bool{"12": true, "12.0": true, "12.5": false, "13.0": false, `"12"`: false} {
		_, err := birp.ParseEvent(http.Header{"Birp-Event-Id": {claimed}}, body)
		require.Equal(t, agrees, err == nil, claimed)
	}
}

func TestUnreadableEventIsRefusedWithItsCauseAndNoValue(t *testing.T) {
	for _, c := range [][3]string{
		{`"e1"`, "null", "id is missing"},
		{`"e1"`, `"e1","id":"e2"`, "duplicate"},
		{`"product.updated"`, "7", "Wire.EventType"},
		{`"occurred_at"`, `"at"`, "occurred_at is missing"},
		{"10:00:05Z", "10:00:05", "occurred_at: assumed RFC 3339"},
		{`"2026-10-01T10:00:00Z"`, `"ชา"`, "updated_at: assumed RFC 3339"},
		{`"2026-10-01T10:00:00Z"`, "1790000000", "Wire.ParseTime"},
		{`"p1"`, `"` + strings.Repeat("ชา", 43) + `"`, "longer than 255"},
		{`"p1"`, "1.5", "Endpoint.ID"},
		{sampleData, "null", "Endpoint.ID"},
		{sampleData, "[" + sampleData + "]", "Endpoint.ID"},
		{"🍵", "\xff", "invalid UTF-8"},
		{"9007199254740993", strings.Repeat("[", 20_000), "max depth"},
		{"🍵", strings.Repeat(" ", 4<<20), "too large"},
	} {
		event, err := birp.ParseEvent(nil, []byte(sampleWith(c[0], c[1])))
		require.ErrorIs(t, err, birp.ErrInvalidEvent, c[2])
		require.ErrorContains(t, err, c[2])
		assert.NotContains(t, stub.Printed(err), "ชา")
		assert.Zero(t, event)
	}
}

// FuzzParseEvent checks an accepted event against encoding/json's reading, and
// against its own with the members in another order.
func FuzzParseEvent(f *testing.F) {
	for _, body := range []string{
		sampleEvent, "\ufeff\ufeff" + sampleEvent, sampleWith("updated", "deleted"), sampleWith("product", "stock_level"),
		sampleWith("05Z", "05.25+0530"), `{"data" : [],"id":1,"type":"x","occurred_at":"2026-10-01 10:00:00-01:00"}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		event, err := birp.ParseEvent(nil, body)
		if err != nil {
			require.ErrorIs(t, err, birp.ErrInvalidEvent)
			return
		}
		var members map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(bytes.TrimLeft(body, "\ufeff"), &members))
		sorted, err := json.Marshal(members)
		require.NoError(t, err)
		require.Equal(t, parsedWithoutRaw(t, string(body)), parsedWithoutRaw(t, string(sorted)))
		var occurred time.Time
		if json.Unmarshal(members["occurred_at"], &occurred) == nil {
			require.Equal(t, occurred.UTC(), event.OccurredAt)
		}
		require.True(t, event.Kind == birp.KindOther || event.RecordID != "")
	})
}
