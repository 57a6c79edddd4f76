package main

import (
	"context"
	"os"
	"regexp"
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

func TestFloorIsTakenOffBothSidesOfEachRound(t *testing.T) {
	order := new([]string)
	r := compare("row", target{within, 1.0 / 3}, scripted("a", order, 36, 29, 66), scripted("b", order, 54, 54, 84))
	r.floor = &figure{scripted("bare", order, 30, 30, 60), perUnit}

	results, err := job{rows: []row{r}, cold: true}.measure(t.Context(), 3)

	require.NoError(t, err)
	assert.InDelta(t, 0.25, results[0].ratio, 1e-9)
	assert.True(t, results[0].met())
}

func TestPageGetsTheFiguresOfTheRowsThatRanAndKeepsTheRest(t *testing.T) {
	page := "`a` is fast.\n| `a/b` | old |\n| `a` | old |\n"
	peer := &figure{&side{name: "River"}, perUnit}

	got := withResults(page, []result{{row: row{name: "a", target: target{faster, 2}}, value: 2000, other: peer, otherValue: 3000, ratio: 1.5}})

	assert.Equal(t, "`a` is fast.\n| `a/b` | old |\n| `a` | 2.0 µs | 3.0 µs (River) | 1.50× speed | ≥ 2×, **missed** |\n", got)
}

func TestPageHasOneLineForEachRowOfTheFullRun(t *testing.T) {
	page, err := os.ReadFile("../../docs/performance.md")
	require.NoError(t, err)
	var want []string
	for _, j := range (settings{only: regexp.MustCompile("")}).jobs() {
		for _, r := range j.rows {
			want = append(want, firstCell(r.name))
		}
	}

	got := regexp.MustCompile("(?m)^\\| `[^`]+` \\|").FindAllString(string(page), -1)

	assert.ElementsMatch(t, want, got)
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
