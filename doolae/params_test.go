package doolae_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

func stubbedClient(t *testing.T, status int, reply string) (*doolae.Client, *stub.Server) {
	server := stub.Serve(t, stub.Reply(status, reply))
	client, err := doolae.NewClient(doolae.Config{APIKey: "test-key", BaseURL: server.URL})
	require.NoError(t, err)
	return client, server
}

func TestParamsMakeTheSameRequestAfterAJSONRoundTrip(t *testing.T) {
	client, server := stubbedClient(t, 201, `{"id":1}`)
	month := doolae.MonthOf(firstOfOctober)
	for _, extra := range stub.Extras() {
		stub.CheckRoundTrip(t, server, doolae.BillParams{RoomID: "r1", Month: month, Extra: extra}, func(p doolae.BillParams) error {
			_, err := client.Bills.Create(t.Context(), p)
			return err
		})
		stub.CheckRoundTrip(t, server, doolae.MeterReadingParams{RoomID: "r1", Month: month, Extra: extra}, func(p doolae.MeterReadingParams) error {
			_, err := client.MeterReadings.Create(t.Context(), p)
			return err
		})
	}
}

func TestReadingStoredByTheFirstReleaseOpens(t *testing.T) {
	var params doolae.MeterReadingParams
	require.NoError(t, json.Unmarshal([]byte(`{"RoomID":"r1","Month":"2026-10","Extra":{"water":12}}`), &params))
	assert.Equal(t, doolae.MeterReadingParams{RoomID: "r1", Month: doolae.MonthOf(firstOfOctober), Extra: json.RawMessage(`{"water":12}`)}, params)
}

func TestNoSideFieldLosesAnObjectsIDOrARefusalsCode(t *testing.T) {
	for _, field := range []string{"\"name\":\"caf\xe9\"", `"name":"\ud83c"`, `"name":1,"name":2`, `"data":[]`} {
		for _, reply := range []string{`{` + field + `,"id":"n_1"}`, `{"data":{` + field + `,"id":"n_1"}}`} {
			client, _ := stubbedClient(t, 201, reply)
			created, err := client.Messages.Create(t.Context(), nil)
			require.NoError(t, err, reply)
			assert.Equal(t, "n_1", created.ID)
		}
		client, _ := stubbedClient(t, 409, `{"error":{`+field+`,"code":"resource_exists","existing_id":"m_1"}}`)
		_, err := client.Messages.Create(t.Context(), nil)
		var exists *doolae.ExistsError
		require.ErrorAs(t, err, &exists, field)
		assert.Equal(t, "m_1", exists.ExistingID)
	}
}
