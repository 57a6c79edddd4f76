package kit_test

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/kit"
)

// FuzzPrice holds prices to math/big's reading.
func FuzzPrice(f *testing.F) {
	for _, text := range []string{
		"0", "-0.00", "2499.50", "0.1", "007", "-12.345", "2.4995e3", "1E+2", "5e-3", "9007199254740993.01", "1e399", "1e400",
		"1e999999999", "", "-", ".5", "5.", "1,000", "1e", "0x10", "1/3", "NaN", " 1", "+1", "1e1_0", strings.Repeat("9", 401),
	} {
		f.Add(text)
	}
	decimal := regexp.MustCompile(`^-?\d+(\.\d+)?([eE][-+]?\d+)?$`)
	modest := regexp.MustCompile(`^-?\d{1,99}(\.\d{1,99})?([eE][-+]?\d{1,2})?$`)
	shortest := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d*[1-9])?$`)
	f.Fuzz(func(t *testing.T, text string) {
		price, err := kit.ParsePrice(text)
		if err != nil {
			require.NotRegexp(t, modest, text)
			return
		}
		require.Regexp(t, decimal, text)
		require.Regexp(t, shortest, price.String())
		want, ok := new(big.Rat).SetString(text)
		require.True(t, ok)
		require.Zero(t, want.Cmp(price.Rat()))
		require.Equal(t, want.Sign() == 0, price == kit.Price{})
		data, err := json.Marshal(price)
		require.NoError(t, err)
		var back [2]kit.Price
		require.NoError(t, json.Unmarshal([]byte(`[`+string(data)+`,"`+text+`"]`), &back))
		require.Equal(t, [2]kit.Price{price, price}, back)
	})
}

func TestPaiseAreGivenOnlyWhenExact(t *testing.T) {
	for _, n := range []int64{0, 1, -5, 249950, math.MaxInt64, math.MinInt64} {
		got, exact := kit.Paise(n).Paise()
		assert.True(t, exact)
		assert.Equal(t, n, got)
	}
	for _, text := range []string{"0.001", "92233720368547758.08"} {
		price, err := kit.ParsePrice(text)
		require.NoError(t, err)
		_, exact := price.Paise()
		assert.False(t, exact, text)
	}
}

func TestPriceSurvivesSQL(t *testing.T) {
	for column, in := range map[string]kit.Price{
		"TEXT": kit.Paise(math.MaxInt64), "NUMERIC": kit.Paise(249950), "REAL": kit.Paise(1e17), "INTEGER": {},
	} {
		out := kit.Paise(1)
		require.NoError(t, throughSQL(t, column, in, &out))
		assert.Equal(t, in, out, column)
	}
	require.Error(t, throughSQL(t, "TEXT", nil, new(kit.Price)), "NULL is not a price of 0")
}

func TestOptionalPriceSurvivesSQL(t *testing.T) {
	for _, in := range []kit.Opt[kit.Price]{{}, kit.Some(kit.Price{}), kit.Some(kit.Paise(249950))} {
		out := kit.Some(kit.Paise(1))
		require.NoError(t, throughSQL(t, "TEXT", in, &out))
		assert.Equal(t, in, out)
	}
}
