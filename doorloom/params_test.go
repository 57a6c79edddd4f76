package doorloom_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

func TestParamsMakeTheSameRequestAfterAJSONRoundTrip(t *testing.T) {
	server := stub.Serve(t, stub.Reply(200, `{"data":{"id":7,"doorloom_id":7,"revision":1}}`))
	client := clientAt(t, server.URL, "test-key")
	noPrice, noCount := doorloom.Null[doorloom.Price](), doorloom.Null[int]()
	for _, extra := range stub.Extras() {
		stay := lakesideStay()
		stay.Extra, stay.Units[0].Children, stay.Pricing.Total = extra, noCount, noPrice
		stub.CheckRoundTrip(t, server, stay, func(p doorloom.BookingParams) error {
			return errorOnly(client.Bookings.Create(t.Context(), p))
		})
		for _, patch := range []doorloom.BookingPatch{
			{IfRevision: doorloom.Some[int64](3), Notes: doorloom.Null[string](), Extra: extra},
			{IfRevision: doorloom.Some[int64](0), Units: doorloom.Some[[]doorloom.BookingUnit](nil), CheckIn: doorloom.Some(doorloom.Date{})},
			{Units: doorloom.Some(stay.Units), Pricing: doorloom.Some(stay.Pricing), Guest: doorloom.Some(doorloom.GuestPatch{Name: doorloom.Some("<A>"), Mobile: doorloom.Null[string]()})},
			{Units: doorloom.Null[[]doorloom.BookingUnit](), CheckOut: doorloom.Null[doorloom.Date](), Guest: doorloom.Null[doorloom.GuestPatch](), Pricing: doorloom.Null[doorloom.BookingPricing]()},
		} {
			stub.CheckRoundTrip(t, server, patch, func(p doorloom.BookingPatch) error {
				return errorOnly(client.Bookings.Update(t.Context(), 7, p))
			})
		}
		property := doorloom.PropertyParams{
			Name: "Lake", Units: []doorloom.UnitParams{}, Space: doorloom.Space{Bedrooms: noCount, Washrooms: doorloom.Some(0)},
			Pricing: doorloom.PropertyPricing{Weekend: doorloom.Rate{BasePrice: noPrice}}, Extra: extra,
		}
		stub.CheckRoundTrip(t, server, property, func(p doorloom.PropertyParams) error { return client.Properties.Replace(t.Context(), 7, p) })
	}
	for _, request := range server.Requests() {
		assert.NotRegexp(t, `"(extra|if_revision|property_external_id)"`, request.Body)
	}
}

// withNulls returns, for each Opt within a type, JSON in which only that one is there, as null.
func withNulls(of reflect.Type) (texts []string) {
	switch {
	case strings.HasPrefix(of.Name(), "Opt["):
		return append(withNulls(of.Field(0).Type), "null")
	case of.Kind() == reflect.Slice:
		for _, text := range withNulls(of.Elem()) {
			texts = append(texts, "["+text+"]")
		}
	case of.Kind() == reflect.Struct:
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			for _, text := range withNulls(field.Type) {
				texts = append(texts, `{"`+name+`":`+text+`}`)
			}
		}
	}
	return texts
}

func TestEveryOptOfTheParamsKeepsItsNull(t *testing.T) {
	for _, of := range []reflect.Type{
		reflect.TypeFor[doorloom.BookingParams](), reflect.TypeFor[doorloom.BookingPatch](),
		reflect.TypeFor[doorloom.GuestPatch](), reflect.TypeFor[doorloom.PropertyParams](),
	} {
		require.NotEmpty(t, withNulls(of))
		for _, text := range withNulls(of) {
			params := reflect.New(of).Interface()
			require.NoError(t, json.Unmarshal([]byte(text), params))
			again, err := json.Marshal(params)
			require.NoError(t, err)
			assert.JSONEq(t, text, string(again))
		}
	}
}

func TestStructThatEmbedsParamsDoesNotLoseItsFieldsInSilence(t *testing.T) {
	var job struct {
		doorloom.BookingParams
		Tenant string
	}
	stored, err := json.Marshal(job)
	require.NoError(t, err)
	require.ErrorContains(t, json.Unmarshal(stored, &job), "hold them in a named field")
}
