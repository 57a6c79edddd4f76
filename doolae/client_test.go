package doolae_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

var (
	firstOfOctober = time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC)
	octoberBill    = doolae.BillParams{RoomID: "room_1", Month: doolae.MonthOf(firstOfOctober)}
	rentNotice     = map[string]string{"text": "ค่าเช่า", "room_id": "room_1"}
)

// rig is a fake DOOLAE and a client of it with default settings, on one clock.
type rig struct {
	*doolae.Client
	t      *testing.T
	server *doolaetest.Server
	clock  *doolaetest.Clock
	// onReply, if set, runs before each reply.
	onReply func()
}

func setup(t *testing.T, faults ...doolaetest.Fault) *rig {
	r := &rig{t: t, clock: doolaetest.NewClock(firstOfOctober)}
	r.server = doolaetest.NewServer(doolaetest.Config{Clock: r.clock, OnReply: func(*http.Request) {
		if r.onReply != nil {
			r.onReply()
		}
	}})
	t.Cleanup(r.server.Close)
	r.server.Inject(faults...)
	return r.with(doolae.Config{})
}

// with gives r a client with cfg's other settings.
func (r *rig) with(cfg doolae.Config) *rig {
	if cfg.BaseURL == "" {
		cfg.BaseURL = r.server.URL
	}
	cfg.APIKey, cfg.Clock = r.server.APIKey, r.clock
	var err error
	r.Client, err = doolae.NewClient(cfg)
	require.NoError(r.t, err)
	return r
}

func (r *rig) notify(opts ...doolae.CallOption) error {
	_, err := r.Notifications.Create(r.t.Context(), rentNotice, opts...)
	return err
}

func (r *rig) notifications() int { return len(r.server.Records(doolaetest.Notifications)) }

func (r *rig) keys() (keys []string) {
	for _, request := range r.server.Requests() {
		keys = append(keys, request.Header.Get("Idempotency-Key"))
	}
	return keys
}

func failure(t *testing.T, err error) *doolae.Error {
	t.Helper()
	var e *doolae.Error
	require.ErrorAs(t, err, &e)
	return e
}

func errorOf(_ doolae.Object, err error) error { return err }

func TestEveryEndpointPostsItsBodyUnderAFreshKey(t *testing.T) {
	r, ctx := setup(t), t.Context()
	name := struct {
		Name string `json:"name"`
	}{"Baan"}
	reading := doolae.MeterReadingParams{RoomID: "room_1", Month: octoberBill.Month, Extra: map[string]int{"water": 0}}
	require.NoError(t, errors.Join(
		errorOf(r.Bills.Create(ctx, octoberBill)),
		errorOf(r.MeterReadings.Create(ctx, reading)),
		errorOf(r.Tenants.Create(ctx, "room_1", name)),
		errorOf(r.Rooms.Create(ctx, "prop_1", json.RawMessage(`{"number": "101"}`))),
		errorOf(r.Properties.Create(ctx, &name)),
		errorOf(r.Notifications.Create(ctx, rentNotice)),
		errorOf(r.Messages.Create(ctx, nil)),
	))
	var sent []string
	keys := map[string]bool{}
	for i, request := range r.server.Requests() {
		sent = append(sent, request.Method+" "+request.Path+" "+string(request.Body))
		assert.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$`, r.keys()[i])
		keys[r.keys()[i]] = true
	}
	assert.Equal(t, []string{
		`POST /v1/bills {"room_id":"room_1","month":"2026-10"}`,
		`POST /v1/meter-readings {"month":"2026-10","room_id":"room_1","water":0}`,
		`POST /v1/rooms/room_1/tenant {"name":"Baan"}`,
		`POST /v1/properties/prop_1/rooms {"number":"101"}`,
		`POST /v1/properties {"name":"Baan"}`,
		`POST /v1/notifications {"room_id":"room_1","text":"ค่าเช่า"}`,
		`POST /v1/messages {}`,
	}, sent)
	assert.Len(t, keys, 7)
}

func TestReplyDecodesIntoTheCallersType(t *testing.T) {
	r, params := setup(t), octoberBill
	params.Extra = map[string]int64{"total": 1<<53 + 1}
	bill, err := r.Bills.Create(t.Context(), params)
	require.NoError(t, err)
	type own struct {
		ID    string
		Month doolae.Month
		Total int64
	}
	var created, read own
	require.NoError(t, bill.Decode(&created))
	require.NoError(t, r.Do(t.Context(), "GET", "/v1/bills/"+bill.ID, nil, &read))
	assert.Equal(t, own{r.server.Records(doolaetest.Bills)[0].ID, params.Month, 1<<53 + 1}, created)
	assert.Equal(t, created, read)
}

func TestPatchSendsZeroValuesAndNullAndLeavesOutWhatIsUnset(t *testing.T) {
	r := setup(t)
	property, err := r.Properties.Create(t.Context(), nil)
	require.NoError(t, err)
	patch := struct {
		Open  doolae.Opt[bool]     `json:"open,omitzero"`
		Floor doolae.Opt[int]      `json:"floor,omitzero"`
		Name  doolae.Opt[string]   `json:"name,omitzero"`
		Tags  doolae.Opt[[]string] `json:"tags,omitzero"`
		Note  doolae.Opt[string]   `json:"note,omitzero"`
		Unset doolae.Opt[string]   `json:"unset,omitzero"`
	}{Open: doolae.Some(false), Floor: doolae.Some(0), Name: doolae.Some(""), Tags: doolae.Some[[]string](nil), Note: doolae.Null[string]()}
	require.NoError(t, r.Do(t.Context(), "PATCH", "/v1/properties/"+property.ID, patch, nil))
	assert.JSONEq(t, `{"open":false,"floor":0,"name":"","tags":[],"note":null}`, string(r.server.Requests()[1].Body))
}

func TestIncompleteParamsAreRefusedBeforeSending(t *testing.T) {
	r, ctx, clash := setup(t), t.Context(), octoberBill
	clash.Extra = map[string]string{"month": "2026-11"}
	for want, err := range map[string]error{
		"Month is missing":  errorOf(r.Bills.Create(ctx, doolae.BillParams{RoomID: "room_1"})),
		"RoomID is missing": errorOf(r.MeterReadings.Create(ctx, doolae.MeterReadingParams{Month: octoberBill.Month})),
		"set both":          errorOf(r.Bills.Create(ctx, clash)),
		"the property id":   errorOf(r.Rooms.Create(ctx, "..", nil)),
		"not a JSON object": errorOf(r.Messages.Create(ctx, "hello")),
	} {
		require.ErrorContains(t, err, want)
		require.ErrorIs(t, err, doolae.ErrInvalidRequest)
		require.ErrorIs(t, err, doolae.ErrNoWork)
	}
	assert.Empty(t, r.server.Requests())
}

func TestConcurrentWritesRunOnceEachAndChangeNoParams(t *testing.T) {
	r := setup(t, doolaetest.Fault{Kind: doolaetest.DropAfterCommit, Times: 7})
	extra, header := map[string]string{"note": "shared"}, doolae.WithHeader("X-Job", "j1")
	var group errgroup.Group
	for i := range 50 {
		group.Go(func() error {
			params := doolae.BillParams{RoomID: "room_" + strconv.Itoa(i), Month: octoberBill.Month, Extra: extra}
			return errorOf(r.Bills.Create(t.Context(), params, header))
		})
	}
	require.NoError(t, group.Wait())
	assert.Len(t, r.server.Records(doolaetest.Bills), 50)
	assert.Equal(t, map[string]string{"note": "shared"}, extra)
}
