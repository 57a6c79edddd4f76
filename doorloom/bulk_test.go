package doorloom_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

func numberedProperties(n int) []doorloom.PropertyParams {
	params := make([]doorloom.PropertyParams, n)
	for i := range params {
		id := "p" + strconv.Itoa(i)
		params[i] = doorloom.PropertyParams{ExternalID: id, Name: id, Units: []doorloom.UnitParams{{ExternalID: id + "-1", Name: "One"}}}
	}
	return params
}

func TestBulkCreateOf60TakesThreeRequestsWhoseKeysNeverChange(t *testing.T) {
	r, params := setupAPI(t, doorloomtest.Config{}), numberedProperties(60)
	created, err := r.Properties.CreateMany(t.Context(), params, doorloom.WithKey("import-1"))
	require.NoError(t, err)
	require.Len(t, created, 60)
	for i, want := range r.server.Properties()[1:] {
		assert.Equal(t, want.ID, created[i].ID)
		assert.Equal(t, params[i].ExternalID, created[i].ExternalID)
	}
	var keys []string
	for _, request := range r.server.Requests() {
		keys = append(keys, request.Header.Get("Idempotency-Key"))
	}
	// A rerun after an upgrade relies on these very keys.
	assert.Equal(t, []string{
		"f60ee0b5-7a58-579e-bf32-1a871bf361e4", "3ace6339-6833-5c40-8647-022b87b5cc87", "84f33085-b185-55c6-bc55-5928672c25a7",
	}, keys)
	assert.Equal(t, numberedProperties(60), params)
}

func TestBulkCreateOfNothingSendsNothing(t *testing.T) {
	r := setupAPI(t, doorloomtest.Config{})
	require.NoError(t, errorOnly(r.Properties.CreateMany(t.Context(), nil)))
	assert.Empty(t, r.server.Requests())
}

func TestFailedRowMakesTheBulkCreateAnError(t *testing.T) {
	r, params := setupAPI(t, doorloomtest.Config{}), numberedProperties(60)
	params[30].ExternalID = "lakeside"
	created, err := r.Properties.CreateMany(t.Context(), params)
	var bulk *doorloom.BulkError
	require.ErrorAs(t, err, &bulk)
	require.NoError(t, bulk.Err)
	require.NotErrorAs(t, err, new(*doorloom.ExistsError))
	assert.Len(t, created, 59)
	require.Len(t, bulk.Failed, 1)
	assert.Equal(t, 30, bulk.Failed[0].Index)
	assert.Equal(t, &doorloom.ExistsError{ExistingID: 1}, bulk.Failed[0].Err)
	assert.EqualError(t, err, `1 of the properties failed, first "lakeside": property 1 has this external id`)
}

func TestBulkRowsAreMatchedByExternalID(t *testing.T) {
	const refused = `{"status":"failed","external_id":"p0","error":{"errors":{"name":["required"]}}}`
	client := clientAnswered(t,
		stub.Reply(200, `{"data":{"results":[{"status":"created","external_id":"p1","property":{"doorloom_id":9}},`+refused+`]}}`),
		stub.Reply(200, `{"data":{"results":[`+refused+`]}}`),
		stub.Reply(200, `{"data":{"results":[`+refused+`,{"status":"queued","external_id":"p1"}]}}`))
	created, err := client.Properties.CreateMany(t.Context(), numberedProperties(2))
	var bulk *doorloom.BulkError
	require.ErrorAs(t, err, &bulk)
	assert.Equal(t, []doorloom.Property{{ID: 9, ExternalID: "p1", Raw: []byte(`{"doorloom_id":9}`)}}, created)
	assert.JSONEq(t, refused, string(bulk.Failed[0].Raw))

	for _, want := range []string{`no result for "p1"`, "neither"} {
		_, err = client.Properties.CreateMany(t.Context(), numberedProperties(2))
		require.ErrorContains(t, err, want)
		require.ErrorIs(t, err, doorloom.ErrOutcomeUnknown)
	}
}

func TestBulkCreateResumesAfterAFailedMiddleRequest(t *testing.T) {
	for _, kind := range []doorloomtest.FaultKind{doorloomtest.DropAfterCommit, doorloomtest.RateLimit} {
		r, params := setupAPI(t, doorloomtest.Config{}), numberedProperties(60)
		r.server.Inject(doorloomtest.Fault{Kind: kind, Skip: 1, Times: 8})
		created, err := r.Properties.CreateMany(t.Context(), params)
		var bulk *doorloom.BulkError
		var call *doorloom.Error
		require.ErrorAs(t, err, &bulk)
		require.ErrorAs(t, err, &call)
		require.NotErrorIs(t, err, doorloom.ErrNoWork, "the first request did work")
		assert.Equal(t, []int{25, 35, 25}, []int{len(created), len(bulk.Failed), bulk.Failed[0].Index})

		resumed, err := r.Properties.CreateMany(t.Context(), params, doorloom.WithKey(call.Key))
		require.NoError(t, err)
		assert.Len(t, resumed, 60)
		assert.Equal(t, created, resumed[:25])
		assert.Len(t, r.server.Properties(), 61)
	}
}
