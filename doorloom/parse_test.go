package doorloom_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

const (
	sampleHead   = `"id":"e1","sequence":9007199254740993,"property":{"doorloom_id":7,"external_id":"lakeside"}`
	sampleWindow = `{"from":"2026-10-01","to":"2026-10-02"}`
	sampleUnits  = `"units":[{"external_unit_id":"u1","inventory_id":11,"is_active":true,"deleted":false}]`
)

// eventSample is an event's parts, and what they decode to, raw JSON aside.
type eventSample struct {
	window, data string
	want         doorloom.Event
}

func (s eventSample) body() string {
	return fmt.Sprintf(`{%s,"type":%q,"window":%s,"data":%s}`, sampleHead, s.want.Meta().Type, s.window, s.data)
}

func eventSamples() []eventSample {
	envelope := func(name string, nights int) doorloom.Envelope {
		e := doorloom.Envelope{ID: "e1", Sequence: 1<<53 + 1, Type: name, Property: doorloom.PropertyRef{ID: 7, ExternalID: "lakeside"}}
		if nights > 0 {
			e.Window = doorloom.Window{From: octoberDay(1), To: octoberDay(nights)}
		}
		return e
	}
	yes, no, count := doorloom.Some(true), doorloom.Some(false), doorloom.Some[int]
	price := func(paise int64) doorloom.Opt[doorloom.Price] { return doorloom.Some(doorloom.Paise(paise)) }
	units := []doorloom.Unit{{ID: 11, ExternalID: "u1", IsActive: yes, Deleted: no}}
	return []eventSample{{
		sampleWindow, `{"dates":[{"date":"2026-10-02","total_units":null},
			{"date":"2026-10-01","available_units":0,"total_units":3,"is_blocked":true,"block_scope":"property"}],` + sampleUnits + `}`,
		doorloom.AvailabilityChanged{Envelope: envelope("availability.changed", 2), Units: units, Dates: []doorloom.NightAvailability{
			{Date: octoberDay(1), AvailableUnits: count(0), TotalUnits: count(3), IsBlocked: yes, BlockScope: "property"}, {Date: octoberDay(2)},
		}},
	}, {
		sampleWindow, `{"currency":"INR","gst_applicable":true,"price_includes_gst":false,"meal_plans":null,"dates":[
			{"date":"2026-10-01","base_price":2499.50,"is_weekend":false,"source":"base","base_guests":2,"extra_adult_price":"500.100","extra_child_price":0},
			{"date":"2026-10-02","base_price":null,"source":null}]}`,
		doorloom.RatesChanged{Envelope: envelope("rates.changed", 2), Currency: "INR", GSTApplicable: yes, PriceIncludesGST: no, Dates: []doorloom.NightRate{
			{Date: octoberDay(1), BasePrice: price(249950), IsWeekend: no, Source: "base", BaseGuests: count(2), ExtraAdultPrice: price(50010), ExtraChildPrice: price(0)},
			{Date: octoberDay(2)},
		}},
	}, {
		sampleWindow, `{"dates":[{"date":"2026-10-01","min_nights":2,"max_nights":9,"stop_sell":true,"block_scope":"unit"},{"date":"2026-10-02"}]}`,
		doorloom.RestrictionsChanged{Envelope: envelope("restrictions.changed", 2), Dates: []doorloom.NightRestriction{
			{Date: octoberDay(1), MinNights: count(2), MaxNights: count(9), StopSell: yes, BlockScope: "unit"}, {Date: octoberDay(2)},
		}},
	}, {
		"null", `{"id":41,"revision":3,"origin":"partner","external_booking_id":"b1","status":"cancelled","check_in":"2026-10-30",
			"check_out":"2026-11-02","guest":{"name":"आशा 🌸","mobile":"9876543210"},"notes":null,"pricing":{"total":7498.5},"cancellation_note":"ill"}`,
		doorloom.BookingChanged{Envelope: envelope("booking.changed", 0), Booking: doorloom.Booking{
			ID: 41, Revision: 3, Origin: "partner", ExternalID: "b1", Status: "cancelled", CheckIn: octoberDay(30), CheckOut: octoberDay(33),
			Guest: doorloom.Guest{Name: "आशा 🌸", Mobile: "9876543210"}, Pricing: doorloom.BookingPricing{Total: price(749850)}, CancellationNote: "ill",
		}},
	},
		{"null", "{" + sampleUnits + "}", doorloom.InventoryChanged{Envelope: envelope("inventory.changed", 0), Units: units}},
		{"null", `{"name":"Lake"}`, doorloom.PropertyChanged{Envelope: envelope("property.changed", 0)}},
		{"null", "[]", doorloom.Ping{Envelope: envelope("ping", 0)}},
		{sampleWindow, `{"dates":"any form"}`, doorloom.Unknown{Envelope: envelope("review.posted", 2)}},
	}
}

// parsedWithoutRaw checks an event's raw JSON against encoding/json's reading, and drops it.
func parsedWithoutRaw(t require.TestingT, body string) doorloom.Event {
	event, err := doorloom.ParseEvent([]byte(body))
	require.NoError(t, err)
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(event.Meta().Raw, &members))
	require.Equal(t, strings.TrimLeft(body, "\ufeff"), string(event.Meta().Raw))
	require.Equal(t, strings.TrimPrefix(string(members["data"]), "null"), string(event.Meta().Data))
	if changed, ok := event.(doorloom.BookingChanged); ok {
		require.Equal(t, changed.Data, changed.Booking.Raw)
		changed.Booking.Raw = nil
		event = changed
	}
	bare := reflect.New(reflect.TypeOf(event)).Elem()
	bare.Set(reflect.ValueOf(event))
	bare.FieldByName("Raw").SetZero()
	bare.FieldByName("Data").SetZero()
	return bare.Interface().(doorloom.Event)
}

func TestEveryEventTypeDecodesWithDataBeforeOrAfterType(t *testing.T) {
	for _, s := range eventSamples() {
		dataFirst := fmt.Sprintf(`{"data":%s,"window":%s,%s,"type":%q}`, s.data, s.window, sampleHead, s.want.Meta().Type)
		for _, body := range []string{s.body(), dataFirst, "\ufeff" + s.body()} {
			assert.Equal(t, s.want, parsedWithoutRaw(t, body))
		}
	}
}

func TestRespelledEventDecodesTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.SampledFrom(eventSamples()).Draw(t, "sample")
		require.Equal(t, s.want, parsedWithoutRaw(t, stub.Respell(t, []byte(s.body()))))
	})
}

func TestEveryWholeNumberMayBeQuotedOrEndInAZeroFraction(t *testing.T) {
	for _, form := range []string{`%s:"%s"`, `%s:%s.0`} {
		var pairs []string
		for _, member := range []string{`"sequence":9007199254740993`, `"doorloom_id":7`, `"inventory_id":11`, `"id":41`, `"revision":3`, `"total_units":3`} {
			name, number, _ := strings.Cut(member, ":")
			pairs = append(pairs, member, fmt.Sprintf(form, name, number))
		}
		for _, s := range eventSamples() {
			assert.Equal(t, s.want, parsedWithoutRaw(t, strings.NewReplacer(pairs...).Replace(s.body())))
		}
	}
}

func TestMissingAvailableUnitsIsNotZero(t *testing.T) {
	dates := parsedWithoutRaw(t, eventSamples()[0].body()).(doorloom.AvailabilityChanged).Dates
	assert.Equal(t, []int{0, -1}, []int{dates[0].AvailableUnits.Or(-1), dates[1].AvailableUnits.Or(-1)})
}

func TestEventMayLackWhatItsTypeDoesNotNeed(t *testing.T) {
	assert.Equal(t, doorloom.Ping{Envelope: doorloom.Envelope{Type: "ping"}}, parsedWithoutRaw(t, `{"type":"ping"}`))
	assert.Equal(t,
		doorloom.BookingChanged{Envelope: doorloom.Envelope{ID: "18446744073709551617", Sequence: 1, Type: "booking.changed"}, Booking: doorloom.Booking{ID: 4}},
		parsedWithoutRaw(t, `{"id":18446744073709551617,"sequence":1,"type":"booking.changed","property":null,
			"data":{"id":4,"revision":null,"guest":null,"check_in":null,"pricing":null}}`))
}

func TestEventOwnsItsBytes(t *testing.T) {
	body := []byte(strings.Replace(eventSamples()[1].body(), `"meal_plans":null`, `"meal_plans":[{"CP":1}]`, 1))
	event, err := doorloom.ParseEvent(body)
	require.NoError(t, err)
	want := string(body)
	clear(body)
	assert.Equal(t, want, string(event.Meta().Raw))
	assert.JSONEq(t, `[{"CP":1}]`, string(event.(doorloom.RatesChanged).MealPlans))
}

func TestUnreadableEventIsRefusedWithItsCauseAndNoGuestDetail(t *testing.T) {
	const availability, rates, booking, inventory, property = 0, 1, 3, 4, 5
	for _, c := range []struct {
		sample         int
		old, new, want string
	}{
		{availability, `"e1"`, "1.5", `"/id": not a string or a whole number`},
		{availability, `"availability.changed"`, "5", `"/type": not a string`},
		{availability, `"e1"`, `"` + strings.Repeat("e", 256) + `"`, "longer than 255"},
		{availability, "9007199254740993", "0", "sequence is missing"},
		{availability, "9007199254740993", "9223372036854775808", "/sequence"},
		{availability, `"type"`, `"kind"`, "type is missing"},
		{availability, `"doorloom_id"`, `"id"`, "doorloom_id is missing"},
		{availability, sampleWindow, "null", "window is missing"},
		{availability, `"to":"2026-10-02"`, `"to":"2026-09-30"`, "not 1 to 366 nights"},
		{availability, `"to":"2026-10-02"`, `"to":"2026-10-03"`, "has 2 nights, but the window has 3"},
		{availability, `"date":"2026-10-02"`, `"date":"2026-10-01"`, "where the window has 2026-10-02"},
		{availability, `"date":"2026-10-02"`, `"date":"02/10/2026"`, "YYYY-MM-DD"},
		{availability, `"data"`, `"payload"`, "has 0 nights"},
		{availability, `"available_units":0`, `"available_units":0.5`, "/data/dates/1/available_units"},
		{availability, `"available_units":0`, `"available_units":0,"available_units":2`, "duplicate"},
		{availability, `"is_blocked":true`, `"is_blocked":"no"`, "/is_blocked"},
		{rates, "2499.50", `"2,499.50"`, "/base_price"},
		{booking, `"id":41`, `"id":null`, "data.id is missing"},
		{booking, `"2026-10-30"`, `"आशा"`, "/check_in"},
		{booking, `"revision":3`, `"revision":"आशा"`, "/revision"},
		{booking, "🌸", "\xff", "invalid UTF-8"},
		{inventory, `"doorloom_id"`, `"id"`, "doorloom_id is missing"},
		{property, `"doorloom_id"`, `"id"`, "doorloom_id is missing"},
		{property, `"Lake"`, strings.Repeat("[", 20_000), "max depth"},
		{property, `"Lake"}}`, `"Lake"}}{}`, "bad JSON"},
	} {
		event, err := doorloom.ParseEvent([]byte(strings.Replace(eventSamples()[c.sample].body(), c.old, c.new, 1)))
		require.ErrorIs(t, err, doorloom.ErrInvalidEvent, c.want)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, stub.Printed(err), "आशा")
		assert.Nil(t, event)
	}
}

func TestEventMayBe4MiBAndNoMore(t *testing.T) {
	body := eventSamples()[0].body()
	body += strings.Repeat(" ", 4<<20-len(body))
	require.NoError(t, errorOnly(doorloom.ParseEvent([]byte(body))))
	require.ErrorIs(t, errorOnly(doorloom.ParseEvent([]byte(body+" "))), doorloom.ErrTooLarge)
}

func TestWindowOfAllTimeAllocatesNothingLarge(t *testing.T) {
	for _, s := range eventSamples() {
		body := strings.Replace(s.body(), sampleWindow, `{"from":"0001-01-01","to":"9999-12-31"}`, 1)
		allocated := stub.Allocated(func() {
			if event, err := doorloom.ParseEvent([]byte(body)); err != nil {
				require.ErrorContains(t, err, "not 1 to 366 nights")
			} else {
				assert.Len(t, new(doorloom.Marks).Admit(event), 1)
			}
		})
		assert.Less(t, allocated, uint64(2<<20))
	}
}

func TestListOfAMillionElementsIsRefusedInBoundedMemory(t *testing.T) {
	for name, member := range map[string]string{
		"availability.changed": "dates", "rates.changed": "dates", "restrictions.changed": "dates", "inventory.changed": "units",
	} {
		data := `"data":{"` + member + `":[` + strings.Repeat("null,{},", 500_000) + `{}]}`
		for _, form := range []string{`{%[1]s,"type":%[2]q,%[3]s}`, `{%[1]s,%[3]s,"type":%[2]q}`} {
			body := fmt.Appendf(nil, form, sampleHead, name, data)
			allocated := stub.Allocated(func() { require.ErrorIs(t, errorOnly(doorloom.ParseEvent(body)), doorloom.ErrTooLarge) })
			assert.Less(t, allocated, uint64(32<<20))
		}
	}
	most := eventSamples()[4]
	most.data = `{"units":[` + strings.Repeat("{},", 9_999) + `{}]}`
	assert.Len(t, parsedWithoutRaw(t, most.body()).(doorloom.InventoryChanged).Units, 10_000)
}

// FuzzParseEvent checks an accepted event against encoding/json's reading, and
// against its own with the members in another order.
func FuzzParseEvent(f *testing.F) {
	for _, s := range eventSamples() {
		f.Add([]byte(s.body()))
	}
	f.Add([]byte("\ufeff\ufeff" + eventSamples()[0].body()))
	f.Add([]byte(`{"data" : null,"type":"ping"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		event, err := doorloom.ParseEvent(body)
		if err != nil {
			require.ErrorIs(t, err, doorloom.ErrInvalidEvent)
			return
		}
		var members map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(bytes.TrimLeft(body, "\ufeff"), &members))
		sorted, err := json.Marshal(members) // data now comes before type
		require.NoError(t, err)
		want, got := parsedWithoutRaw(t, string(body)), parsedWithoutRaw(t, string(sorted))
		if rates, ok := got.(doorloom.RatesChanged); ok {
			rates.MealPlans = want.(doorloom.RatesChanged).MealPlans // raw, and so respelled
			got = rates
		}
		require.Equal(t, want, got)
		if dates := nightsOf(event); dates != nil {
			require.Equal(t, slices.Collect(event.Meta().Window.Nights()), dates)
		}
		var marks doorloom.Marks
		require.Equal(t, []doorloom.Event{event}, marks.Admit(event))
		require.Equal(t, doorloom.OrderKey(event) == "", len(marks.Admit(event)) > 0)
	})
}

// filled returns a T with every tagged field set, so that a field which has a
// tag and no reader shows.
func filled[T any](t *testing.T) (value T) {
	t.Helper()
	var spell func(reflect.Type) string
	spell = func(of reflect.Type) string {
		switch name := of.Name(); {
		case name == "Date":
			return `"2026-10-01"`
		case name == "Opt[bool]":
			return "true"
		case of.Kind() == reflect.String:
			return `"x"`
		case of.Kind() == reflect.Slice && name == "":
			return "[" + spell(of.Elem()) + "]"
		case of.Kind() != reflect.Struct || strings.HasPrefix(name, "Opt["):
			return "7"
		}
		var members []string
		for field := range of.Fields() {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != "-" {
				members = append(members, `"`+tag+`":`+spell(field.Type))
			}
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	require.NoError(t, json.Unmarshal([]byte(spell(reflect.TypeFor[T]())), &value))
	return value
}

func TestEveryTaggedFieldOfAnEventIsRead(t *testing.T) {
	for eventType, want := range map[string]doorloom.Event{
		"availability.changed": filled[doorloom.AvailabilityChanged](t),
		"rates.changed":        filled[doorloom.RatesChanged](t),
		"restrictions.changed": filled[doorloom.RestrictionsChanged](t),
		"inventory.changed":    filled[doorloom.InventoryChanged](t),
	} {
		data, err := json.Marshal(want)
		require.NoError(t, err)
		event, err := doorloom.ParseEvent(fmt.Appendf(nil, `{"id":1,"sequence":1,"type":%q,"property":{"doorloom_id":1},
			"window":{"from":"2026-10-01","to":"2026-10-01"},"data":%s}`, eventType, data))
		require.NoError(t, err)
		got, err := json.Marshal(event)
		require.NoError(t, err)
		assert.JSONEq(t, string(data), string(got))
	}
}

func TestPHPSpellingsOfFlagsAndEmptyObjectsAreRead(t *testing.T) {
	event, err := doorloom.ParseEvent([]byte(`{"id":1,"sequence":1,"type":"inventory.changed","property":{"doorloom_id":1},
		"window":[ ],"data":{"units":[{"external_unit_id":101,"is_active":1,"deleted":0}]}}`))
	require.NoError(t, err)
	want := []doorloom.Unit{{ExternalID: "101", IsActive: doorloom.Some(true), Deleted: doorloom.Some(false)}}
	assert.Equal(t, want, event.(doorloom.InventoryChanged).Units)

	_, err = doorloom.ParseEvent([]byte(`{"id":1,"sequence":1,"type":"x","window":[1]}`))
	require.ErrorContains(t, err, `"/window": not an object`)
}
