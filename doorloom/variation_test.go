package doorloom_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

func TestEventWithNoIDDecodes(t *testing.T) {
	for _, s := range eventSamples() {
		for _, id := range []string{``, `"id":null,`, `"id":"",`} {
			event, err := doorloom.ParseEvent([]byte(strings.Replace(s.body(), `"id":"e1",`, id, 1)))
			require.NoError(t, err)
			assert.IsType(t, s.want, event)
			assert.Empty(t, event.Meta().ID)
			assert.Equal(t, s.want.Meta().Sequence, event.Meta().Sequence)
		}
	}
}

// member matches a member whose value is a scalar, or an object of scalars.
var member = regexp.MustCompile(`"(\w+)":("[^"]*"|[\w.]+|\{[^{}\[]*\})`)

func TestEmptyStringIsUnsetInEveryOptionalField(t *testing.T) {
	for _, s := range eventSamples()[:5] {
		for _, found := range member.FindAllStringSubmatch(s.data, -1) {
			if name := found[1]; name == "date" || name == "id" || name == "meal_plans" {
				continue
			}
			with := func(value string) doorloom.Event {
				return parsedWithoutRaw(t, strings.Replace(s.body(), found[0], `"`+found[1]+`":`+value, 1))
			}
			assert.Equal(t, with("null"), with(`""`), found[1])
			if found[2][0] == '{' {
				assert.Equal(t, with("null"), with("[]"), found[1])
			}
		}
	}
}

func bookingEvent(data string) string {
	return `{"sequence":1,"type":"booking.changed","data":` + data + `}`
}

func TestBookingIsReadAlikeInEventsAndReplies(t *testing.T) {
	whole, err := json.Marshal(filled[doorloom.Booking](t))
	require.NoError(t, err)
	for data, want := range map[string]doorloom.Booking{
		string(whole): filled[doorloom.Booking](t),
		`{"id":7,"revision":1,"guest":[],"pricing":{"total":""},"check_in":""}`: {ID: 7, Revision: 1},
		`{"id":" 7","revision":1,"external_booking_id":12,"notes":3,"guest":{"phone_code":91,"mobile":5550100}}`: {
			ID: 7, Revision: 1, ExternalID: "12", Notes: "3", Guest: doorloom.Guest{PhoneCode: "91", Mobile: "5550100"},
		},
	} {
		assert.Equal(t, want, parsedWithoutRaw(t, bookingEvent(data)).(doorloom.BookingChanged).Booking)

		want.Raw = []byte(data)
		client := clientAnswered(t, stub.Reply(200, `{"data":`+data+`}`))
		read, err := client.Bookings.Get(t.Context(), 7)
		require.NoError(t, err)
		created, err := client.Bookings.Create(t.Context(), lakesideStay())
		require.NoError(t, err)
		assert.Equal(t, []doorloom.Booking{want, want}, []doorloom.Booking{read, created})
	}
}

// unreadable holds members of a booking that are ambiguous, by the cause for which they are refused.
var unreadable = map[string]string{
	`/guest/mobile": not a string or a whole number`: `"guest":{"mobile":9.19876e11}`,
	`/guest": not an object`:                         `"guest":["Asha"]`,
	`/pricing/total": not a decimal number`:          `"pricing":{"total":"1,5"}`,
	`/check_in": not a date`:                         `"check_in":"2026-10-01T18:30:00Z"`,
	`/revision": not a whole number`:                 `"revision":"r2"`,
	"invalid UTF-8":                                  "\"notes\":\"caf\xe9\"",
	"surrogate":                                      `"other":"\ud83c"`,
	"duplicate":                                      `"other":1,"other":2`,
}

func TestAmbiguousFieldIsRefusedInAnEventOrARead(t *testing.T) {
	for cause, field := range unreadable {
		data := `{"id":55,` + field + `}`
		require.ErrorContains(t, errorOnly(doorloom.ParseEvent([]byte(bookingEvent(data)))), cause)
		client := clientAnswered(t, stub.Reply(200, `{"data":`+data+`}`))
		require.ErrorContains(t, errorOnly(client.Bookings.Get(t.Context(), 55)), cause)
	}
}

func TestNoSideFieldLosesTheIDOfAWrite(t *testing.T) {
	fields := []string{`"units":{"a":1}`, `"units":[{"inventory_id":"x"}]`, `"external_id":{}`}
	for _, field := range unreadable {
		fields = append(fields, field)
	}
	for _, field := range fields {
		data := `{` + field + `,"id":55,"doorloom_id":55}`
		client := clientAnswered(t, stub.Reply(201, `{`+field+`,"data":`+data+`}`))
		want := doorloom.Booking{ID: 55, Raw: []byte(data)}
		for _, write := range []func() (doorloom.Booking, error){
			func() (doorloom.Booking, error) { return client.Bookings.Create(t.Context(), lakesideStay()) },
			func() (doorloom.Booking, error) {
				return client.Bookings.Update(t.Context(), 55, doorloom.BookingPatch{})
			},
			func() (doorloom.Booking, error) { return client.Bookings.Cancel(t.Context(), 55, "ill") },
		} {
			booking, err := write()
			require.NoError(t, err, field)
			assert.Equal(t, want, booking)
		}
		property, err := client.Properties.Create(t.Context(), doorloom.PropertyParams{})
		require.NoError(t, err, field)
		assert.EqualValues(t, 55, property.ID)

		client = clientAnswered(t, stub.Reply(200, `{"data":{`+field+`,"results":[{"status":"created","external_id":"p0","property":`+data+`}]}}`))
		many, err := client.Properties.CreateMany(t.Context(), numberedProperties(1))
		require.NoError(t, err, field)
		assert.EqualValues(t, 55, many[0].ID)
	}
}

func TestAmbiguousIDOfAWriteIsNotGuessed(t *testing.T) {
	for _, data := range []string{`{"id":55,"id":56}`, `{"id":55.5}`, `{"id":"x","revision":1}`} {
		_, err := clientAnswered(t, stub.Reply(201, `{"data":`+data+`}`)).Bookings.Create(t.Context(), lakesideStay())
		require.ErrorIs(t, err, doorloom.ErrUnexpectedReply, data)
		require.ErrorIs(t, err, doorloom.ErrOutcomeUnknown, data)
	}
}

func TestUnreadableBulkRowLosesNoOtherRowsID(t *testing.T) {
	for _, row := range []string{`7`, `{"status":"queued","external_id":"p0"}`, `{"status":"created","external_id":"p0"}`} {
		client := clientAnswered(t, stub.Reply(200, `{"data":{"results":[`+row+`,{"status":"created","external_id":"p1","property":{"doorloom_id":9}}]}}`))
		created, err := client.Properties.CreateMany(t.Context(), numberedProperties(2))
		var bulk *doorloom.BulkError
		require.ErrorAs(t, err, &bulk)
		require.Len(t, bulk.Failed, 1)
		require.ErrorIs(t, bulk.Failed[0].Err, doorloom.ErrOutcomeUnknown)
		require.Len(t, created, 1)
		assert.EqualValues(t, 9, created[0].ID)
	}
}

func TestDataBeforeTypeIsReadRightWhateverElseIsCalledType(t *testing.T) {
	for _, s := range eventSamples() {
		for _, decoy := range []string{`{"type":"rates.changed"}`, `{"type":1}`, `"` + strings.Repeat("x", 600) + `"`} {
			body := fmt.Sprintf(`{"data":%s,"type":%q,"window":%s,%s,"actor":%s}`, s.data, s.want.Meta().Type, s.window, sampleHead, decoy)
			assert.Equal(t, s.want, parsedWithoutRaw(t, body))
		}
	}
}
