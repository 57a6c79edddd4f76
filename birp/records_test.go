package birp_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

var tenOClock = time.Date(2026, 10, 1, 10, 0, 0, 0, time.UTC)

type countedRecord struct {
	ID    string `json:"id"`
	Count int64  `json:"count"`
}

func clientAt(t *testing.T, url, key string) *birp.Client {
	client, err := birp.NewClient(birp.Config{
		APIKey: key, BaseURL: url, Clock: birptest.NewClock(tenOClock),
		Wire: birp.Wire{Resources: map[birp.Resource]birp.Endpoint{"customer": {Path: "/customers"}, "invoice": {}, birp.StockLevel: {}}},
	})
	require.NoError(t, err)
	return client
}

func clientAnswered(t *testing.T, replies ...http.HandlerFunc) *birp.Client {
	return clientAt(t, stub.Serve(t, replies...).URL, "test-key")
}

// setupAPI holds five records of a resource, put a minute apart from ten o'clock, two to a page.
func setupAPI(t *testing.T, resource birp.Resource, envelope bool) (*birp.Client, *birptest.Server, []countedRecord) {
	clock := birptest.NewClock(tenOClock)
	server := birptest.NewServer(birptest.Config{
		Clock: clock, PageSize: 2, Wrapped: envelope, Resources: map[string]string{"customer": "/customers"},
	})
	t.Cleanup(server.Close)
	var records []countedRecord
	for i := range 5 {
		record := countedRecord{"ก/b?c" + strconv.Itoa(i), 1<<53 + int64(i)}
		require.NoError(t, server.Put(string(resource), record.ID, record))
		records = append(records, record)
		clock.Advance(time.Minute)
	}
	return clientAt(t, server.URL, server.APIKey), server, records
}

func TestEveryResourceIsReadByIDAndListed(t *testing.T) {
	for i, resource := range []birp.Resource{birp.Product, birp.Category, birp.Order, birp.StockLevel, "customer"} {
		client, server, want := setupAPI(t, resource, i%2 == 0)
		got, err := birp.Get[countedRecord](t.Context(), client, resource, want[1].ID)
		require.NoError(t, err)
		assert.Equal(t, want[1], got)

		list := birp.List[countedRecord](t.Context(), client, resource, birp.ListParams{})
		for range 2 {
			listed, errs := stub.Collect(list)
			assert.Empty(t, errs)
			assert.Equal(t, want, listed, "ranging again gives the same records")
		}

		require.NoError(t, server.Delete(string(resource), want[1].ID))
		_, err = birp.Get[countedRecord](t.Context(), client, resource, want[1].ID)
		require.ErrorIs(t, err, birp.ErrNotFound)
	}
}

func TestStoppingEarlyFetchesNoMorePages(t *testing.T) {
	client, server, want := setupAPI(t, birp.Product, false)
	list := birp.List[countedRecord](t.Context(), client, birp.Product, birp.ListParams{})
	assert.Empty(t, server.Requests())
	for record, err := range list {
		if require.NoError(t, err); record == want[1] {
			break
		}
	}
	assert.Len(t, server.Requests(), 1)
}

func TestListSendsItsFiltersWithEveryPageAndChangesNoParams(t *testing.T) {
	client, server, want := setupAPI(t, birp.Product, false)
	server.Inject(birptest.Fault{Kind: birptest.CutBody, Skip: 1})
	since := tenOClock.Add(2*time.Minute + time.Millisecond).In(time.FixedZone("", 19800))
	params := birp.ListParams{UpdatedSince: since, Query: url.Values{"q": {"a&b=c"}}}
	listed, errs := stub.Collect(birp.List[countedRecord](t.Context(), client, birp.Product, params))
	assert.Empty(t, errs)
	assert.Equal(t, want[2:], listed)
	require.Len(t, server.Requests(), 3)
	for _, request := range server.Requests() {
		assert.Equal(t, "2026-10-01T10:02:00Z a&b=c", request.Query.Get("updated_since")+" "+request.Query.Get("q"))
	}
	assert.Equal(t, url.Values{"q": {"a&b=c"}}, params.Query)
}

func TestBadReadIsRefusedBeforeSending(t *testing.T) {
	client, server, _ := setupAPI(t, birp.Product, false)
	get := func(resource birp.Resource, id string) error {
		_, err := birp.Get[countedRecord](t.Context(), client, resource, id)
		return err
	}
	list := func(resource birp.Resource) error {
		_, errs := stub.Collect(birp.List[countedRecord](t.Context(), client, resource, birp.ListParams{UpdatedSince: tenOClock}))
		return errors.Join(errs...)
	}
	for want, err := range map[string]error{
		"missing or empty": get(birp.Product, ""), `may not be ".."`: get(birp.Product, ".."),
		`"invoice" is not declared`: get("invoice", "1"), `"refund" is not declared`: list("refund"),
		"has no updated_since": list(birp.StockLevel),
	} {
		require.ErrorIs(t, err, birp.ErrInvalidRequest)
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, server.Requests())
	_, err := birp.NewClient(birp.Config{APIKey: "test-key"})
	require.ErrorContains(t, err, "BaseURL is required")
}

func TestReadThatIsNotTheRecordIsAnError(t *testing.T) {
	for _, body := range []string{"", "<html>", "null", "{}", `{"data":null}`, `{"data":[]}`, `{"id":"p2"}`, `{"id":"p1","count":"many"}`} {
		got, err := birp.Get[countedRecord](t.Context(), clientAnswered(t, stub.Reply(200, body)), birp.Product, "p1")
		require.ErrorIs(t, err, birp.ErrUnexpectedReply, body)
		require.NotErrorIs(t, err, birp.ErrNotFound)
		assert.Zero(t, got)
	}
}

func TestBadPageEndsTheListWithAnError(t *testing.T) {
	for _, second := range []string{
		"<html>", `{"data":[]}`, `{"next_cursor":null}`, `{"data":[null],"next_cursor":null}`,
		`{"data":[],"next_cursor":false}`, `{"data":[],"next_cursor":"again"}`,
	} {
		client := clientAnswered(t, stub.Reply(200, `{"data":[{"id":"p1"}],"next_cursor":"again"}`), stub.Reply(200, second))
		listed, errs := stub.Collect(birp.List[json.RawMessage](t.Context(), client, birp.Product, birp.ListParams{}))
		assert.Len(t, listed, 1)
		require.Len(t, errs, 1, second)
		require.ErrorIs(t, errs[0], birp.ErrUnexpectedReply)
	}
}

func TestListGoesOnPastAnEmptyPageAndARowThatDoesNotFit(t *testing.T) {
	server := stub.Serve(t,
		stub.Reply(200, `{"next_cursor":9007199254740993,"total":2,"data":[]}`),
		stub.Reply(200, `{"data":[{"id":"p1","count":"Asha"},{"id":"p2","count":null}],"next_cursor":null}`))
	listed, errs := stub.Collect(birp.List[countedRecord](t.Context(), clientAt(t, server.URL, "test-key"), birp.Product, birp.ListParams{}))
	assert.Equal(t, []countedRecord{{ID: "p2"}}, listed)
	require.Len(t, errs, 1)
	require.ErrorContains(t, errs[0], `field "count"`)
	assert.NotContains(t, stub.Printed(errs[0]), "Asha")
	assert.Equal(t, "/products?cursor=9007199254740993", server.Requests()[1].URI)
}
