package value_test

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/value"
	"github.com/oncekit/oncekit/internal/wire"
)

func TestOptIsSentAsGiven(t *testing.T) {
	for want, opt := range map[string]json.Marshaler{
		"false": value.Some(false), "0": value.Some(0), `""`: value.Some(""), "null": value.Null[int](),
		"[]": value.Some[[]int](nil), "{}": value.Some[map[string]int](nil), "12": value.Some(*big.NewInt(12)),
		"[null]": value.Some([]*int{nil}),
	} {
		data, err := json.Marshal(opt)
		require.NoError(t, err)
		assert.Equal(t, want, string(data))
	}
	data, err := json.Marshal(value.Some(json.RawMessage("null")))
	require.NoError(t, err)
	assert.Equal(t, "null", string(data))
}

func TestUnsetOptIsNeverSentAsNull(t *testing.T) {
	_, err := json.Marshal(struct{ N value.Opt[int] }{})
	require.ErrorContains(t, err, "omitzero")
}

func TestOptReadsNullAndMissingAsUnset(t *testing.T) {
	type fields struct{ Zero, Null, Missing value.Opt[int] }
	body := []byte(`{"Zero":0,"Null":null}`)
	var ours, callers fields
	require.NoError(t, wire.Decode(body, &ours))
	require.NoError(t, json.Unmarshal(body, &callers))
	assert.Equal(t, fields{Zero: value.Some(0)}, ours)
	assert.Equal(t, ours, callers)
	assert.Equal(t, []int{0, 7}, []int{ours.Zero.Or(7), ours.Null.Or(7)})
	assert.Equal(t, "0 unset null", ours.Zero.String()+" "+ours.Null.String()+" "+value.Null[int]().String())
}

func TestWholeNumberIsReadInAnySpellingAndNeverRounded(t *testing.T) {
	for text, want := range map[string]int64{
		`3`: 3, `"3"`: 3, `3.0`: 3, `3e2`: 300, `-0`: 0, `-4`: -4, `9007199254740993`: 1<<53 + 1, `9007199254740993.00`: 1<<53 + 1,
	} {
		var n value.Opt[int64]
		require.NoError(t, wire.Decode([]byte(text), &n))
		assert.Equal(t, value.Some(want), n)
	}
	for _, text := range []string{`2.5`, `""`, `"n/a"`, `true`, `[]`, `9223372036854775808`, `1e999999999`} {
		require.ErrorContains(t, wire.Decode([]byte(text), new(value.Opt[int64])), "not a whole number", text)
	}
}

func TestOptIsStoredAsItsValueOrNULL(t *testing.T) {
	for want, opts := range map[sql.NullString][]any{
		{}:                            {value.Opt[int]{}, value.Null[value.Price]()},
		{String: "0", Valid: true}:    {value.Some(0), value.Some(value.Price{})},
		{String: "12.5", Valid: true}: {value.Some(value.Hundredths(1250))},
	} {
		for _, opt := range opts {
			var got sql.NullString
			require.NoError(t, throughSQL(t, "TEXT", opt, &got))
			assert.Equal(t, want, got)
		}
	}
}
