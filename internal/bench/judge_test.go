package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scripted is a side that measures these times in turn, the warm-up's first.
func scripted(name string, order *[]string, values ...float64) *side {
	return &side{name: name, n: 4, run: func(context.Context, int) (sample, error) {
		value := values[0]
		values, *order = values[1:], append(*order, name)
		return sample{perUnit: value}, nil
	}}
}

func TestRoundsAlternateAndTheFastestPeerCountsWithoutTheWarmUp(t *testing.T) {
	var order []string
	j := single("row", target{faster, 2},
		scripted("a", &order, 999, 10, 20, 10), scripted("b", &order, 1, 50, 50, 50), scripted("c", &order, 999, 30, 30, 18))

	results, err := j.measure(t.Context(), 3)

	require.NoError(t, err)
	assert.Equal(t, "abc"+"abc"+"cba"+"abc", strings.Join(order, ""))
	assert.Equal(t, "c", results[0].other.side.name)
	assert.InDelta(t, 1.8, results[0].ratio, 1e-9)
	assert.False(t, results[0].met())
}

func TestMetricThatWasNotMeasuredDoesNotPassForZero(t *testing.T) {
	j := job{rows: []row{{ours: figure{scripted("a", new([]string), 1, 1), newConnections}, target: target{kind: none}}}}

	_, err := j.measure(t.Context(), 1)

	require.ErrorContains(t, err, "did not measure new connections")
}

func TestSummaryListsEachMissWithTheWorstLast(t *testing.T) {
	summary, missed := summarise([]result{
		{row: row{name: "connects", target: target{kind: none}}, value: 1},
		{row: row{name: "just-fast", target: target{faster, 2}}, ratio: 2},
		{row: row{name: "grows", target: target{within, 1.3}}, ratio: 2.6},
		{row: row{name: "at-limit", target: target{under, 5}}, value: 5},
		{row: row{name: "free"}, ratio: 0.1},
	})

	assert.True(t, missed)
	assert.Regexp(t, `3 of 4.*\nat-limit .*MISS\ngrows .*MISS\nconnects .*MISS$`, summary)
}

func TestPayloadsHaveTheSizesInTheirNames(t *testing.T) {
	assert.InEpsilon(t, 360, len(small.delivery(1042).body), 0.03)
	assert.InEpsilon(t, 4500, len(large.delivery(1042).body), 0.03)
}
