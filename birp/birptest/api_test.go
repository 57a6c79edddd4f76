package birptest_test

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/internal/fake/faketest"
)

type fixture struct {
	*birptest.Server
	faketest.Client
	clock *birptest.Clock
}

func setup(t *testing.T, config birptest.Config) fixture {
	config.Clock = birptest.NewClock(faketest.Start)
	server := birptest.NewServer(config)
	t.Cleanup(server.Close)
	return fixture{server, faketest.Client{T: t, URL: server.URL, APIKey: server.APIKey}, config.Clock}
}

// put writes a product, a second after the last change.
func (f fixture) put(id, name string) {
	f.clock.Advance(time.Second)
	require.NoError(f.T, f.Put("product", id, map[string]string{"name": name}))
}

func numbered(i int) (string, any) { return strconv.Itoa(i), nil }

func TestReadFollowsDeletionAndRevival(t *testing.T) {
	f := setup(t, birptest.Config{})
	f.put("a/b", "Tea")
	assert.JSONEq(t, `{"id":"a/b","name":"Tea","updated_at":"2026-10-01T09:00:01Z"}`, string(f.Do("GET", "/products/a%2Fb", "").Body))

	require.NoError(t, f.Delete("product", "a/b"))
	assert.Equal(t, http.StatusNotFound, f.Do("GET", "/products/a%2Fb", "").Status)
	assert.JSONEq(t, `{"data":[],"next_cursor":null}`, string(f.Do("GET", "/products", "").Body))
	assert.Empty(t, f.Records("product"))

	f.put("a/b", "Coffee")
	assert.JSONEq(t, string(f.Records("product")["a/b"]), string(f.Do("GET", "/products/a%2Fb", "").Body))
}

func TestDeclaredResourceIsServedWithItsNumericID(t *testing.T) {
	f := setup(t, birptest.Config{Resources: map[string]string{"customer": "/crm/customers"}, Wrapped: true})
	require.NoError(t, f.Put("customer", "9007199254740993", map[string]int64{"id": 9007199254740993}))
	assert.Equal(t, "9007199254740993", string(f.Do("GET", "/crm/customers/9007199254740993", "").Body.At("data.id")))
	assert.Equal(t, http.StatusNotFound, f.Do("GET", "/customers", "").Status)
}

func TestPagingIsStableWhileRecordsChange(t *testing.T) {
	f := setup(t, birptest.Config{PageSize: 2})
	require.NoError(t, f.Seed("product", 5, numbered))
	assert.Empty(t, f.Events())
	first := f.Do("GET", "/products", "").Body
	assert.Equal(t, []string{"0", "1"}, first.At("data").Each("id"))

	require.NoError(t, f.Delete("product", "0"))
	require.NoError(t, f.Delete("product", "2"))
	f.put("1", "changed")
	second := f.Do("GET", "/products?cursor="+first.Text("next_cursor"), "").Body
	assert.Equal(t, []string{"3", "4"}, second.At("data").Each("id"))
	assert.Equal(t, "null", second.Text("next_cursor"))

	assert.Equal(t, http.StatusBadRequest, f.Do("GET", "/orders?cursor="+first.Text("next_cursor"), "").Status)
	assert.Equal(t, http.StatusBadRequest, f.Do("GET", "/products?cursor=", "").Status)
}

func TestUpdatedSinceIsInclusiveAndLastsAcrossPages(t *testing.T) {
	f := setup(t, birptest.Config{PageSize: 1})
	require.NoError(t, f.Seed("product", 5, numbered))
	f.put("1", "x")
	f.put("3", "y")
	first := f.Do("GET", "/products?updated_since=2026-10-01T11:00:01%2B02:00", "").Body
	second := f.Do("GET", "/products?cursor="+first.Text("next_cursor"), "").Body
	assert.Equal(t, []string{"1", "3", "null"}, []string{first.Text("data.0.id"), second.Text("data.0.id"), second.Text("next_cursor")})
	assert.Equal(t, http.StatusBadRequest, f.Do("GET", "/products?updated_since=yesterday", "").Status)
}

func TestStockLevelHasNeitherUpdatedAtNorUpdatedSince(t *testing.T) {
	f := setup(t, birptest.Config{})
	require.NoError(t, f.Put("stock_level", "s", map[string]int{"quantity": 5}))
	assert.JSONEq(t, `{"id":"s","quantity":5}`, string(f.Do("GET", "/stock-levels/s", "").Body))
	assert.Equal(t, http.StatusBadRequest, f.Do("GET", "/stock-levels?updated_since=2026-10-01T09:00:00Z", "").Status)
}

func TestOnReplyCanMakeAReadStale(t *testing.T) {
	fixtures := make(chan fixture, 1)
	f := setup(t, birptest.Config{OnReply: func(*http.Request) { assert.NoError(t, (<-fixtures).Delete("product", "p")) }})
	fixtures <- f
	f.put("p", "Tea")
	assert.Equal(t, "Tea", f.Do("GET", "/products/p", "").Body.Text("name"))
	assert.Empty(t, f.Records("product"))
}

func TestActionsRefuseBadInput(t *testing.T) {
	f := setup(t, birptest.Config{})
	require.ErrorContains(t, f.Put("unknown", "1", nil), "Config.Resources")
	require.ErrorContains(t, f.Put("product", "", nil), "needs an id")
	require.ErrorContains(t, f.Put("product", "1", []int{1}), "not a JSON object")
	require.ErrorContains(t, f.Delete("product", "1"), "no product")
	require.ErrorContains(t, f.Step("product", "1", "deleted"), "not a step")
	assert.Empty(t, f.Events())
}

func BenchmarkSeedAndList500000Records(b *testing.B) {
	for b.Loop() {
		server := birptest.NewServer(birptest.Config{PageSize: 500})
		require.NoError(b, server.Seed("product", 500_000, numbered))
		client := faketest.Client{URL: server.URL, APIKey: server.APIKey}
		for query := ""; query != "?cursor=null"; {
			response, err := client.Try(b.Context(), "GET", "/products"+query, "")
			require.NoError(b, err)
			query = "?cursor=" + response.Body.Text("next_cursor")
		}
		server.Close()
	}
}
