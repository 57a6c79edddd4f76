package wire_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/wire"
)

type params struct {
	Name  string         `json:"name"`
	Guest map[string]int `json:"guest"`
}

var typed = params{"a", map[string]int{"z": 1, "b": 2}}

func TestExtraIsMergedAtAnyDepthIntoTheSameBytes(t *testing.T) {
	type guest struct{ Age int64 }
	for _, extra := range []any{
		map[string]any{"vip": true, "guest": map[string]int64{"Age": 1<<53 + 1}},
		json.RawMessage(` {"vip": true, "guest": {"Age": 9007199254740993}}`),
		&struct {
			VIP   bool  `json:"vip"`
			Guest guest `json:"guest"`
		}{true, guest{1<<53 + 1}},
	} {
		for range 20 {
			body, err := wire.Encode(&typed, extra)
			require.NoError(t, err)
			require.Equal(t, `{"guest":{"Age":9007199254740993,"b":2,"z":1},"name":"a","vip":true}`, string(body)) //nolint:testifylint // The bytes matter.
		}
	}
}

func TestExtraMayNotOverrideATypedFieldOrBeAnotherKind(t *testing.T) {
	for want, extra := range map[string]any{
		`"/name" is set both`:    map[string]string{"name": "b"},
		`"/guest/z" is set both`: json.RawMessage(`{"guest":{"z":1}}`),
		`"/guest" is set both`:   json.RawMessage(`{"guest":null}`),
		"not a JSON object":      `{"vip":true}`,
		"unsupported type":       map[string]func(){"f": nil},
	} {
		_, err := wire.Encode(&typed, extra)
		require.ErrorContains(t, err, want)
	}
}

func TestNilExtraAddsNothing(t *testing.T) {
	for _, extra := range []any{nil, (*params)(nil), map[string]int(nil)} {
		body, err := wire.Encode(&typed, extra)
		require.NoError(t, err)
		assert.JSONEq(t, `{"name":"a","guest":{"b":2,"z":1}}`, string(body))
	}
}

func TestDecodeErrorNamesThePlaceAndNotTheValue(t *testing.T) {
	for body, place := range map[string]string{
		`{"guest":{"age":"Asha"}}`:      "/guest/age",
		`{"name":["Asha"]}`:             "/name",
		`{"name":"Asha","name":"Asha"}`: "/name",
		"{\"name\":\"Asha\xff\"}":       "/name",
		`{"name":"Asha`:                 "/name",
	} {
		err := wire.Decode([]byte(body), new(params))
		require.ErrorContains(t, err, place)
		assert.NotContains(t, err.Error(), "Asha")
	}
}

func TestNestingMayBe10000DeepAndNoMore(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	require.NoError(t, wire.Decode(nested(10_000), new(wire.Raw)))
	for _, err := range []error{
		wire.Decode(nested(10_001), new(wire.Raw)), wire.DecodePage(nested(2_000_000), new(wire.Raw)),
		wire.DecodeCallers(nested(10_001), new(json.RawMessage)),
	} {
		require.ErrorContains(t, err, "max depth")
		assert.Less(t, len(err.Error()), 300)
	}
}

func TestIDIsAStringOrAWholeNumberOfAnySize(t *testing.T) {
	read := func(member string) (string, error) {
		var id wire.ID
		err := wire.Decode([]byte(" "+member+" "), &id)
		return string(id), errors.Join(err, wire.CheckID("id", string(id)))
	}
	for member, want := range map[string]string{`"\u0e01/1"`: "ก/1", `7`: "7", `70.00`: "70", `123456789012345678901234567890`: "123456789012345678901234567890"} {
		id, err := read(member)
		require.NoError(t, err)
		assert.Equal(t, want, id)
	}
	for _, member := range []string{`null`, `""`, `1.5`, `1e21`, `1.0e0`, `9007199254740992.0`, `true`, `{}`, `"a\u0000"`, `"` + strings.Repeat("a", 256) + `"`} {
		_, err := read(member)
		require.Error(t, err, member)
	}
}

func TestStateIsLoadedAsSavedAndDamageIsNamed(t *testing.T) {
	data, err := wire.Save(&typed)
	require.NoError(t, err)
	var loaded params
	require.NoError(t, wire.Load(data, &loaded))
	require.NoError(t, wire.Load(nil, &loaded))
	assert.Equal(t, typed, loaded)
	require.ErrorContains(t, wire.Load(data[:9], &loaded), "stored state is damaged")
}
