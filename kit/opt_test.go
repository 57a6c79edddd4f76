package kit_test

import (
	"database/sql"
	"encoding/json"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

func TestOptIsSentAsGiven(t *testing.T) {
	for want, opt := range map[string]json.Marshaler{
		"false": kit.Some(false), "0": kit.Some(0), `""`: kit.Some(""), "null": kit.Null[int](),
		"[]": kit.Some[[]int](nil), "{}": kit.Some[map[string]int](nil), "12": kit.Some(*big.NewInt(12)),
		"[null]": kit.Some([]*int{nil}),
	} {
		data, err := json.Marshal(opt)
		require.NoError(t, err)
		assert.Equal(t, want, string(data))
	}
	data, err := json.Marshal(kit.Some(json.RawMessage("null")))
	require.NoError(t, err)
	assert.Equal(t, "null", string(data))
}

func TestUnsetOptIsNeverSentAsNull(t *testing.T) {
	_, err := json.Marshal(struct{ N kit.Opt[int] }{})
	require.ErrorContains(t, err, "omitzero")
}

func TestOptReadsNullAndMissingAsUnset(t *testing.T) {
	type fields struct{ Zero, Null, Missing kit.Opt[int] }
	body := []byte(`{"Zero":0,"Null":null}`)
	var ours, callers fields
	require.NoError(t, wire.Decode(body, &ours))
	require.NoError(t, json.Unmarshal(body, &callers))
	assert.Equal(t, fields{Zero: kit.Some(0)}, ours)
	assert.Equal(t, ours, callers)
	assert.Equal(t, []int{0, 7}, []int{ours.Zero.Or(7), ours.Null.Or(7)})
	assert.Equal(t, "0 unset null", ours.Zero.String()+" "+ours.Null.String()+" "+kit.Null[int]().String())
}

func TestWholeNumberIsReadInAnySpellingAndNeverRounded(t *testing.T) {
	for text, want := range map[string]int64{
		`3`: 3, `"3"`: 3, `3.0`: 3, `3e2`: 300, `-0`: 0, `-4`: -4, `9007199254740993`: 1<<53 + 1, `9007199254740993.00`: 1<<53 + 1,
	} {
		var n kit.Opt[int64]
		require.NoError(t, wire.Decode([]byte(text), &n))
		assert.Equal(t, kit.Some(want), n)
	}
	for _, text := range []string{`2.5`, `"null"`, `"n/a"`, `true`, `[]`, `9223372036854775808`, `1e999999999`} {
		require.ErrorContains(t, wire.Decode([]byte(text), new(kit.Opt[int64])), "not a whole number", text)
	}
}

func TestOptIsStoredAsItsValueOrNULL(t *testing.T) {
	for want, opts := range map[sql.NullString][]any{
		{}:                            {kit.Opt[int]{}, kit.Null[kit.Price]()},
		{String: "0", Valid: true}:    {kit.Some(0), kit.Some(kit.Price{})},
		{String: "12.5", Valid: true}: {kit.Some(kit.Paise(1250))},
	} {
		for _, opt := range opts {
			var got sql.NullString
			require.NoError(t, throughSQL(t, "TEXT", opt, &got))
			assert.Equal(t, want, got)
		}
	}
}
