package birptest_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/internal/fake/faketest"
)

func each(events []birptest.Event, path string) []string {
	var texts []string
	for _, e := range events {
		texts = append(texts, faketest.JSON(e.Body).Text(path))
	}
	return texts
}

func TestDataIsTheRecordWhenTheEventFirstGoesOut(t *testing.T) {
	f := setup(t, birptest.Config{})
	f.put("p", "first")
	f.put("p", "second")
	f.Flush()
	f.put("p", "third")
	events := f.Events()
	assert.Equal(t, []string{"product.created", "product.updated", "product.updated"}, each(events, "type"))
	assert.Equal(t, []string{"second", "second", "third"}, each(events, "data.name"))
	assert.Equal(t, "2026-10-01T09:00:01Z", each(events, "occurred_at")[0])
	assert.Equal(t, "2026-10-01T09:00:02Z", each(events, "data.updated_at")[0])
}

func TestOnlyTheDeletionOfARecordDeletedEarlyGoesOut(t *testing.T) {
	f := setup(t, birptest.Config{})
	f.put("p", "Tea")
	require.NoError(t, f.Step("product", "p", "approved"))
	require.NoError(t, f.Delete("product", "p"))
	f.put("p", "Coffee")
	events := f.Take()
	assert.Equal(t, []string{"product.deleted", "product.created"}, each(events, "type"))
	assert.JSONEq(t, `{"id":"p"}`, each(events, "data")[0])
	assert.Empty(t, f.Pending())
}

func TestExternalIDsAndStepsKeepUpdatedAt(t *testing.T) {
	f := setup(t, birptest.Config{})
	require.NoError(t, f.Put("order", "o", nil))
	f.Take()
	f.clock.Advance(time.Minute)
	require.NoError(t, f.SetExternalIDs("order", "o", map[string]string{"shop": "7"}))
	require.NoError(t, f.Step("order", "o", "confirmed"))
	events := f.Take()
	assert.Equal(t, []string{"order.updated", "order.confirmed"}, each(events, "type"))
	assert.Equal(t, slices.Repeat([]string{"2026-10-01T09:00:00Z"}, 2), each(events, "data.updated_at"))

	require.NoError(t, f.Put("order", "o", nil))
	assert.Equal(t, []string{"7"}, each(f.Take(), "data.external_ids.shop"))
}

func TestTimesAreRoundedDownToThePrecision(t *testing.T) {
	for precision, want := range map[time.Duration]string{0: "2026-10-01T09:00:01.987Z", time.Second: "2026-10-01T09:00:01Z"} {
		f := setup(t, birptest.Config{Precision: precision})
		f.clock.Advance(987654 * time.Microsecond)
		f.put("p", "Tea")
		assert.Equal(t, []string{want}, each(f.Events(), "occurred_at"))
		assert.Equal(t, []string{want}, each(f.Events(), "data.updated_at"))
	}
}

func TestFailedEventIsRetriedWithItsBytesAndAFreshSignature(t *testing.T) {
	f := setup(t, birptest.Config{})
	endpoint := faketest.NewEndpoint(t, 503)
	f.put("p", "Tea")
	f.put("q", "Milk")
	require.ErrorContains(t, f.Deliver(t.Context(), endpoint.URL), "503")
	f.put("p", "Coffee")
	require.NoError(t, f.Deliver(t.Context(), endpoint.URL))
	assert.Equal(t, []string{"Tea", "Milk", "Tea", "Coffee"}, endpoint.Each("data.name"))
	assert.Empty(t, f.Pending())

	first, retry := endpoint.Deliveries()[0], endpoint.Deliveries()[2]
	assert.Equal(t, first.Body, retry.Body)
	assert.Equal(t, first.Body.Text("id"), retry.Header.Get("BIRP-Event-Id"))
	assert.Equal(t, faketest.Signature(f.Secret, f.clock.Now(), retry.Body), retry.Header.Get("BIRP-Signature"))
}

func TestChaosRepeatsDropsAndShufflesTheSameWayForASeed(t *testing.T) {
	deliver := func(chaos birptest.Chaos) []string {
		f, endpoint := setup(t, birptest.Config{}), faketest.NewEndpoint(t)
		for i := range 40 {
			f.put(strconv.Itoa(10+i), "x")
		}
		require.NoError(t, f.DeliverWith(t.Context(), endpoint.URL, chaos))
		assert.Empty(t, f.Pending())
		return endpoint.Each("data.id")
	}
	chaos := birptest.Chaos{Seed: 1, Repeat: 0.3, Drop: 0.3, Shuffle: true}
	ids := deliver(chaos)
	assert.Equal(t, ids, deliver(chaos))
	assert.False(t, slices.IsSorted(ids))
	distinct := len(slices.Compact(slices.Sorted(slices.Values(ids))))
	assert.Less(t, distinct, 40)
	assert.Less(t, distinct, len(ids))

	chaos.Seed = 2
	assert.NotEqual(t, ids, deliver(chaos))
}

func TestSignedWebhookSignsABodyThatIsNotJSON(t *testing.T) {
	request := birptest.SignedWebhook("secret", faketest.Start, []byte("{"))
	assert.Equal(t, faketest.Signature("secret", faketest.Start, []byte("{")), request.Header.Get("BIRP-Signature"))
	assert.Empty(t, request.Header.Values("BIRP-Event-Id"))
}
