package doorloom_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

// setupListing emits an event for each night, which supersedes an earlier one for that night.
func setupListing(t *testing.T, superseded doorloomtest.Listing, nights ...int) apiRig {
	r := setupAPI(t, doorloomtest.Config{PageSize: 2, Superseded: superseded})
	for _, n := range nights {
		require.NoError(t, r.server.SetRates(1, octoberDay(n).String(), octoberDay(n).String(), "2499.50"))
		r.server.Flush()
	}
	return r
}

func sequencesOf(events []doorloom.Event) (sequences []int64) {
	for _, event := range events {
		sequences = append(sequences, event.Meta().Sequence)
	}
	return sequences
}

func TestRangingOverEventsTwiceGivesTheSameEvents(t *testing.T) {
	list := setupListing(t, doorloomtest.ListEmpty, 1, 2, 3, 4, 5, 6).Events.List(t.Context(), 1)
	first, errs := stub.Collect(list)
	require.Empty(t, errs)
	second, _ := stub.Collect(list)
	assert.Equal(t, []int64{2, 3, 4, 5, 6}, sequencesOf(first))
	assert.Equal(t, first, second)
}

func TestStoppingEarlyFetchesNoMoreEvents(t *testing.T) {
	r := setupListing(t, doorloomtest.ListEmpty, 1, 2, 3, 4, 5)
	list := r.Events.List(t.Context(), 0)
	assert.Empty(t, r.server.Requests())
	for event, err := range list {
		if require.NoError(t, err); event.Meta().Sequence == 2 {
			break
		}
	}
	assert.Len(t, r.server.Requests(), 1)
	assert.Equal(t, "after_sequence=0&limit=200", r.lastRequest().Query.Encode())
}

func TestListPassesAPageOfSupersededEvents(t *testing.T) {
	for listing, want := range map[doorloomtest.Listing][]int64{
		doorloomtest.ListEmpty: {3, 4}, doorloomtest.ListOmitted: {3, 4}, doorloomtest.ListWhole: {1, 2, 3, 4},
	} {
		events, errs := stub.Collect(setupListing(t, listing, 1, 1, 1, 2).Events.List(t.Context(), 0))
		assert.Empty(t, errs)
		assert.Equal(t, want, sequencesOf(events))
	}
}

func TestBadEventDoesNotHideItsPageAndABadPageEndsTheList(t *testing.T) {
	const rows = `{"data":[{"event":{"id":"a","id":"b"}},{"event":{"id":"c","sequence":2,"type":"x"}}],`
	for want, second := range map[string]string{
		"has_more":         `{"data":[]}`,
		"does not advance": `{"data":[],"cursor":{"next_after_sequence":2,"has_more":true}}`,
		`{"event": …}`:     `{"data":[{"id":"d","sequence":3,"type":"x","data":{}}],"cursor":{"has_more":false}}`,
	} {
		client := clientAnswered(t, stub.Reply(200, rows+`"cursor":{"next_after_sequence":2,"has_more":true}}`), stub.Reply(200, second))
		events, errs := stub.Collect(client.Events.List(t.Context(), 0))
		assert.Equal(t, []int64{2}, sequencesOf(events))
		require.Len(t, errs, 2)
		require.ErrorIs(t, errs[0], doorloom.ErrInvalidEvent)
		require.ErrorIs(t, errs[1], doorloom.ErrUnexpectedReply)
		require.ErrorContains(t, errs[1], want)
	}
}
