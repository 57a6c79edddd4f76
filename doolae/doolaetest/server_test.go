package doolaetest_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/internal/fake/faketest"
)

const (
	keyHeader = "Idempotency-Key"
	replayed  = "Idempotent-Replayed"
	october   = `{"room_id":"room_a","month":"2026-10"}`
)

type fixture struct {
	*doolaetest.Server
	faketest.Client
	clock *doolaetest.Clock
}

func setup(t *testing.T) fixture {
	clock := doolaetest.NewClock(faketest.Start)
	server := doolaetest.NewServer(doolaetest.Config{Clock: clock, OtherAPIKeys: []string{"other"}})
	t.Cleanup(server.Close)
	return fixture{server, faketest.Client{T: t, URL: server.URL, APIKey: server.APIKey}, clock}
}

func (f fixture) notify(key string) faketest.Response {
	return f.Do("POST", "/v1/notifications", october, keyHeader, key)
}

func (f fixture) notifyAndLoseReply(key string, kind doolaetest.FaultKind) {
	f.Inject(doolaetest.Fault{Kind: kind})
	response, err := f.Try(f.T.Context(), "POST", "/v1/notifications", october, keyHeader, key)
	require.True(f.T, err != nil || response.Status >= 500)
}

func assertRefused(t *testing.T, response faketest.Response, status int, code string) {
	t.Helper()
	assert.Equal(t, status, response.Status)
	assert.Equal(t, code, response.Body.Text("error.code"))
}

func TestEachEndpointCreatesAndGuardsItsNaturalKey(t *testing.T) {
	for _, test := range []struct {
		collection           doolaetest.Collection
		path, body, conflict string
	}{
		{doolaetest.Bills, "/v1/bills", october, "resource_exists"},
		{doolaetest.MeterReadings, "/v1/meter-readings", october, "resource_exists"},
		{doolaetest.Tenants, "/v1/rooms/a%2Fb/tenant", `{}`, "room_occupied"},
		{doolaetest.Rooms, "/v1/properties/p/rooms", `{"room_number":101}`, "room_number_taken"},
		{doolaetest.Properties, "/v1/properties", `{}`, ""},
		{doolaetest.Notifications, "/v1/notifications", `{}`, ""},
		{doolaetest.Messages, "/v1/messages", `{}`, ""},
	} {
		t.Run(string(test.collection), func(t *testing.T) {
			f := setup(t)
			first, second := f.Do("POST", test.path, test.body), f.Do("POST", test.path, test.body)
			require.Equal(t, http.StatusCreated, first.Status)
			id := first.Body.Text("id")
			records := f.Records(test.collection)
			assert.Equal(t, id, records[0].ID)
			assert.JSONEq(t, string(records[0].JSON), string(f.Do("GET", test.path+"/"+id, "").Body))
			if test.conflict == "" {
				assert.Len(t, records, 2)
				return
			}
			assert.Len(t, records, 1)
			assertRefused(t, second, http.StatusConflict, test.conflict)
			assert.Equal(t, test.collection == doolaetest.MeterReadings, second.Body.Text("error.existing_id") == id)
		})
	}
}

func TestRoomNumbersAreUniqueOnlyWithinAProperty(t *testing.T) {
	f := setup(t)
	f.Do("POST", "/v1/properties/p/rooms", `{"number":"1"}`)
	f.Do("POST", "/v1/properties/q/rooms", `{"number":"1"}`)
	assert.Len(t, f.Records(doolaetest.Rooms), 2)
}

func TestKeyReplaysFor24HoursFromFirstUse(t *testing.T) {
	f := setup(t)
	first := f.notify("k")
	assert.Empty(t, first.Header.Get(replayed))

	f.clock.Advance(24*time.Hour - time.Second)
	again := f.notify("k")
	assert.Equal(t, "true", again.Header.Get(replayed))
	assert.Equal(t, first.Status, again.Status)
	assert.Equal(t, first.Body, again.Body)

	f.clock.Advance(time.Second)
	assert.Empty(t, f.notify("k").Header.Get(replayed))
	assert.Len(t, f.Records(doolaetest.Notifications), 2)
}

func TestKeyWithAnotherBodyMethodOrPathIsRefused(t *testing.T) {
	f := setup(t)
	f.notify("k")
	for _, request := range [][3]string{
		{"POST", "/v1/notifications", `{}`},
		{"PATCH", "/v1/notifications", october},
		{"POST", "/v1/messages", october},
	} {
		assertRefused(t, f.Do(request[0], request[1], request[2], keyHeader, "k"), 422, "idempotency_key_reused")
	}
	assert.Equal(t, http.StatusCreated, f.notify("k").Status)
}

func TestKeyMustBeShortPrintableASCII(t *testing.T) {
	f := setup(t)
	for _, key := range []string{"", strings.Repeat("k", 256), "กุญแจ", "a\tb"} {
		assertRefused(t, f.notify(key), http.StatusBadRequest, "invalid_idempotency_key")
	}
	assert.Equal(t, http.StatusCreated, f.notify(strings.Repeat("k", 255)).Status)
}

func TestStalledKeyIsTakenOverAfter60Seconds(t *testing.T) {
	f := setup(t)
	f.notifyAndLoseReply("k", doolaetest.Stall)
	f.clock.Advance(59 * time.Second)
	assertRefused(t, f.notify("k"), http.StatusConflict, "idempotency_in_progress")
	assert.Empty(t, f.Records(doolaetest.Notifications))

	f.clock.Advance(time.Second)
	assert.Equal(t, http.StatusCreated, f.notify("k").Status)
	assert.Len(t, f.Records(doolaetest.Notifications), 1)
}

func TestRetryAfterALostReplyWritesOnce(t *testing.T) {
	for kind, wantReplayed := range map[doolaetest.FaultKind]string{
		doolaetest.Drop:                   "",
		doolaetest.ServerError:            "",
		doolaetest.DropAfterCommit:        "true",
		doolaetest.ServerErrorAfterCommit: "true",
		doolaetest.CutBody:                "true",
	} {
		f := setup(t)
		f.notifyAndLoseReply("k", kind)
		assert.Equal(t, wantReplayed, f.notify("k").Header.Get(replayed))
		assert.Len(t, f.Records(doolaetest.Notifications), 1)
	}
}

func TestOnlyAStoredRateLimitIsReplayed(t *testing.T) {
	f := setup(t)
	f.Inject(doolaetest.Fault{Kind: doolaetest.RateLimit}, doolaetest.Fault{Kind: doolaetest.StoredRateLimit})
	assert.Equal(t, http.StatusTooManyRequests, f.notify("k").Status)
	assert.Empty(t, f.notify("k").Header.Get(replayed))
	again := f.notify("k")
	assertRefused(t, again, http.StatusTooManyRequests, "rate_limited")
	assert.Equal(t, "true", again.Header.Get(replayed))
	assert.Empty(t, f.Records(doolaetest.Notifications))
}

func TestInvalidBodyIsAStoredRefusal(t *testing.T) {
	f := setup(t)
	for _, body := range []string{`{"month":"2026-10"}`, `{"room_id":"r","month":"2026-13"}`, `null`, `[`} {
		assertRefused(t, f.Do("POST", "/v1/bills", body, keyHeader, body), http.StatusBadRequest, "invalid_request")
		assert.Equal(t, "true", f.Do("POST", "/v1/bills", body, keyHeader, body).Header.Get(replayed))
	}
}

func TestRefusedRoomStaysRefusedUnderItsKey(t *testing.T) {
	f := setup(t)
	f.RefuseRoom("room_a")
	assertRefused(t, f.notify("k"), http.StatusNotFound, "not_found")
	f.AcceptRoom("room_a")
	assertRefused(t, f.notify("k"), http.StatusNotFound, "not_found")
	assert.Equal(t, http.StatusCreated, f.notify("fresh").Status)
}

func TestAccountsShareNeitherKeysNorData(t *testing.T) {
	f := setup(t)
	other := f.Client
	other.APIKey = "other"
	id := f.Do("POST", "/v1/bills", october, keyHeader, "k").Body.Text("id")
	assert.NotEqual(t, id, other.Do("POST", "/v1/bills", october, keyHeader, "k").Body.Text("id"))
	assert.Equal(t, http.StatusNotFound, other.Do("GET", "/v1/bills/"+id, "").Status)
	assert.Equal(t, "other", f.Records(doolaetest.Bills)[1].APIKey)
}

func TestPatchAndDeleteTakeKeysAndKeepNaturalKeysRight(t *testing.T) {
	f := setup(t)
	f.Do("POST", "/v1/bills", `{"room_id":"room_a","month":"2026-09"}`)
	path := "/v1/bills/" + f.Do("POST", "/v1/bills", october).Body.Text("id")

	assertRefused(t, f.Do("PATCH", path, `{"month":"2026-09"}`), http.StatusConflict, "resource_exists")
	assert.JSONEq(t, `{"id":"bill_2","room_id":"room_a","month":"2026-10","note":null}`,
		string(f.Do("PATCH", path, `{"note":null}`, keyHeader, "patch").Body))

	for range 2 {
		assert.Equal(t, http.StatusNoContent, f.Do("DELETE", path, "", keyHeader, "delete").Status)
	}
	assert.Equal(t, http.StatusNotFound, f.Do("DELETE", path, "").Status)
	assert.Len(t, f.Records(doolaetest.Bills), 1)
	assert.Equal(t, http.StatusCreated, f.Do("POST", "/v1/bills", october).Status)
}

func TestConcurrentRetriesWriteOnce(t *testing.T) {
	f := setup(t)
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			_, err := f.Try(t.Context(), "POST", "/v1/messages", `{}`, keyHeader, "k")
			assert.NoError(t, err)
		})
	}
	group.Wait()
	assert.Len(t, f.Records(doolaetest.Messages), 1)
}

func TestWrappedPutsTheObjectUnderData(t *testing.T) {
	server := doolaetest.NewServer(doolaetest.Config{Wrapped: true})
	defer server.Close()
	client := faketest.Client{T: t, URL: server.URL, APIKey: server.APIKey}
	assert.Equal(t, "bill_1", client.Do("POST", "/v1/bills", october).Body.Text("data.id"))
	assertRefused(t, client.Do("POST", "/v1/unknown", `{}`), http.StatusNotFound, "not_found")
}
