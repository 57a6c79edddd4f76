package birp_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

const (
	wireSecret = "wire-secret"
	wireP1     = `{"id":"p1","updated_at":"2026-10-01T10:00:00Z"}`
	wireP2     = `{"id":"p2","updated_at":"2026-10-01T10:00:00Z"}`
)

// wireClient returns a client of a server that answers with the status and body of reply.
func wireClient(t *testing.T, w birp.Wire, reply func(*http.Request) (int, string)) *birp.Client {
	t.Helper()
	server := stub.Answering(t, reply)
	client, err := birp.NewClient(birp.Config{
		APIKey: "wire-key", BaseURL: server.URL, HTTPClient: server.Client(), Clock: birptest.NewClock(time.Now()), Wire: w,
	})
	require.NoError(t, err)
	return client
}

// wireRoutes answers with the body for a path and query, or else 404.
func wireRoutes(routes map[string]string) func(*http.Request) (int, string) {
	return func(r *http.Request) (int, string) {
		if body, ok := routes[r.URL.RequestURI()]; ok {
			return 200, body
		}
		return 404, `{}`
	}
}

func wirePage(rows ...string) string {
	return `{"data":[` + strings.Join(rows, ",") + `],"next_cursor":null}`
}

func wireList(t *testing.T, c *birp.Client, resource birp.Resource, params birp.ListParams) (rows []string, err error) {
	t.Helper()
	for row, err := range birp.List[json.RawMessage](t.Context(), c, resource, params) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, string(row))
	}
	return rows, nil
}

// wireEvent returns an event that occurred at that hour of the records' day.
func wireEvent(name string, hour int, data string) string {
	return fmt.Sprintf(`{"id":"%s-%d","type":%[1]q,"occurred_at":"2026-10-01T%[2]d:00:00Z","data":%s}`, name, hour, data)
}

// wireMirror is a receiver that keeps one account's products in a table.
type wireMirror struct {
	*birp.Receiver
	t  *testing.T
	db *sql.DB
}

func wireReceive(t *testing.T, account birp.Account) wireMirror {
	t.Helper()
	db := testdb.SQLite(t).Open(t)
	_, err := db.Exec(`CREATE TABLE products (id TEXT PRIMARY KEY, raw TEXT)`)
	require.NoError(t, err)
	receiver, err := birp.NewReceiver(t.Context(), birp.ReceiverConfig{
		DB: db, Logger: slog.New(slog.DiscardHandler),
		Records: map[birp.Resource]birp.RecordHandlers{birp.Product: birp.HandleRecords(
			func(ctx context.Context, tx *sql.Tx, r birp.Record[struct{}]) error {
				_, err := tx.ExecContext(ctx, `REPLACE INTO products VALUES (?, ?)`, r.ID, string(r.Raw))
				return err
			},
			func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
				_, err := tx.ExecContext(ctx, `DELETE FROM products WHERE id = ?`, d.ID)
				return err
			},
		)},
	})
	require.NoError(t, err)
	if account.Name = "a"; account.Verifier == nil {
		account.Secrets = []string{wireSecret}
	}
	_, err = receiver.Add(t.Context(), account)
	require.NoError(t, err)
	return wireMirror{receiver, t, db}
}

func wireSigned(body string) *http.Request {
	return birptest.SignedWebhook(wireSecret, time.Now(), []byte(body))
}

func (m wireMirror) deliver(r *http.Request) int {
	w := httptest.NewRecorder()
	m.Handler("a").ServeHTTP(w, r)
	return w.Code
}

// apply delivers an event and returns what came of applying it.
func (m wireMirror) apply(body string) error {
	m.t.Helper()
	require.Equal(m.t, 200, m.deliver(wireSigned(body)))
	return m.Drain(m.t.Context())
}

func (m wireMirror) reconcile() error {
	if err := m.Reconcile(m.t.Context(), "a", birp.ReconcileOptions{Full: true}); err != nil {
		return err
	}
	return m.Drain(m.t.Context())
}

// holds checks the stored products, in order of id.
func (m wireMirror) holds(want ...string) {
	m.t.Helper()
	var held string
	require.NoError(m.t, m.db.QueryRow(`SELECT json_group_array(json(raw) ORDER BY id) FROM products`).Scan(&held))
	assert.JSONEq(m.t, "["+strings.Join(want, ",")+"]", held)
}

// wireHolding returns a mirror that holds wireP1 and wireP2.
func wireHolding(t *testing.T, account birp.Account) wireMirror {
	t.Helper()
	m := wireReceive(t, account)
	require.NoError(t, m.apply(wireEvent("product.created", 10, wireP1)))
	require.NoError(t, m.apply(wireEvent("product.created", 11, wireP2)))
	return m
}

func TestWireAuthorizeSendsTheKeyAnotherWay(t *testing.T) {
	reply := func(r *http.Request) (int, string) {
		if r.Header.Get("X-Api-Key") != "wire-key" || r.Header.Get("Authorization") != "" {
			return 401, `{}`
		}
		return 200, wirePage(wireP1)
	}

	_, err := wireList(t, wireClient(t, birp.Wire{}, reply), birp.Product, birp.ListParams{})
	require.ErrorContains(t, err, "Wire.Authorize")

	w := birp.Wire{Authorize: func(h http.Header, key string) { h.Set("X-Api-Key", key) }}
	rows, err := wireList(t, wireClient(t, w, reply), birp.Product, birp.ListParams{})
	require.NoError(t, err)
	assert.Equal(t, []string{wireP1}, rows)
}

func TestWireResourcesMovesAPathAndAWrongOneDeletesNothing(t *testing.T) {
	reply := wireRoutes(map[string]string{"/items": wirePage(wireP1), "/items/p1": wireP1})

	m := wireHolding(t, birp.Account{Client: wireClient(t, birp.Wire{}, reply)})
	require.ErrorContains(t, m.reconcile(), "Wire.Resources")
	require.ErrorIs(t, m.apply(wireEvent("product.updated", 12, `{"id":"p1"}`)), birp.ErrUntrusted)
	m.holds(wireP1, wireP2)

	w := birp.Wire{Resources: map[birp.Resource]birp.Endpoint{birp.Product: {Path: "/items"}}}
	m = wireHolding(t, birp.Account{Client: wireClient(t, w, reply)})
	require.NoError(t, m.reconcile())
	m.holds(wireP1)
}

func TestWireResourcesDeclaresAnotherResource(t *testing.T) {
	reply := wireRoutes(map[string]string{"/customers": wirePage(wireP1)})
	event := wireEvent("customer.created", 10, wireP1)

	client := wireClient(t, birp.Wire{}, reply)
	_, err := wireList(t, client, "customer", birp.ListParams{})
	require.ErrorContains(t, err, "Wire.Resources")
	require.ErrorContains(t, wireReceive(t, birp.Account{Client: client}).apply(event), "Wire.Resources")

	w := birp.Wire{Resources: map[birp.Resource]birp.Endpoint{"customer": {Path: "/customers"}}}
	rows, err := wireList(t, wireClient(t, w, reply), "customer", birp.ListParams{})
	require.NoError(t, err)
	assert.Equal(t, []string{wireP1}, rows)
	e, err := w.ParseEvent(nil, []byte(event))
	require.NoError(t, err)
	assert.Equal(t, birp.KindRecord, e.Kind)
}

func TestWireEndpointIDFindsAnotherIdentity(t *testing.T) {
	const record = `{"sku":"p1","updated_at":"2026-10-01T10:00:00Z"}`
	reply := wireRoutes(map[string]string{"/products": wirePage(record), "/products/p1": record})
	event := wireEvent("product.created", 10, record)

	m := wireReceive(t, birp.Account{Client: wireClient(t, birp.Wire{}, reply)})
	require.ErrorContains(t, m.apply(event), "Endpoint.ID")
	require.ErrorContains(t, m.reconcile(), "Endpoint.ID")

	client := wireClient(t, birp.Wire{Resources: map[birp.Resource]birp.Endpoint{birp.Product: {
		Path: "/products",
		ID: func(record json.RawMessage) (string, error) {
			var fields struct{ SKU string }
			err := json.Unmarshal(record, &fields)
			return fields.SKU, err
		},
	}}}, reply)
	m = wireReceive(t, birp.Account{Client: client})
	require.NoError(t, m.apply(event))
	require.NoError(t, m.reconcile())
	m.holds(record)
	_, err := birp.Get[json.RawMessage](t.Context(), client, birp.Product, "p1")
	require.NoError(t, err)
}

func TestWireEndpointWithNoPathKeepsTheAssumedOne(t *testing.T) {
	w := birp.Wire{Resources: map[birp.Resource]birp.Endpoint{birp.Product: {Untimed: true}}}
	client := wireClient(t, w, wireRoutes(map[string]string{"/products/p1": wireP1}))
	_, err := birp.Get[json.RawMessage](t.Context(), client, birp.Product, "p1")
	require.NoError(t, err)
}

func TestWireEndpointUntimedReadsARecordWhoseTimeIsOfNoUse(t *testing.T) {
	const now = `{"id":"p1","updated_at":"never","count":2}`
	reply := wireRoutes(map[string]string{"/products/p1": now})
	event := wireEvent("product.updated", 10, `{"id":"p1","updated_at":"never","count":1}`)

	require.ErrorContains(t, wireReceive(t, birp.Account{Client: wireClient(t, birp.Wire{}, reply)}).apply(event), "updated_at")

	w := birp.Wire{Resources: map[birp.Resource]birp.Endpoint{birp.Product: {Path: "/products", Untimed: true}}}
	m := wireReceive(t, birp.Account{Client: wireClient(t, w, reply)})
	require.NoError(t, m.apply(event))
	m.holds(now)
}

func TestWireEventTypeReadsAnotherName(t *testing.T) {
	deleted := birp.Wire{EventType: func(body []byte) (string, error) {
		if strings.Contains(string(body), "product.created") {
			return "product.created", nil
		}
		return "product.deleted", nil
	}}
	for name, event := range map[string]string{
		"another member":    strings.Replace(wireEvent("product.deleted", 12, wireP2), `"type"`, `"event"`, 1),
		"another separator": wireEvent("product/deleted", 12, wireP2),
		"another resource":  wireEvent("products.deleted", 12, wireP2),
	} {
		t.Run(name, func(t *testing.T) {
			reply := wireRoutes(map[string]string{"/products/p1": wireP1})
			m := wireHolding(t, birp.Account{Client: wireClient(t, birp.Wire{}, reply)})
			require.ErrorContains(t, m.apply(event), "Wire.EventType")
			m.holds(wireP1, wireP2)

			m = wireHolding(t, birp.Account{Client: wireClient(t, deleted, reply)})
			require.NoError(t, m.apply(event))
			m.holds(wireP1)
		})
	}
}

func TestWireDeletionUnderAnotherActionIsFoundByARead(t *testing.T) {
	m := wireHolding(t, birp.Account{Client: wireClient(t, birp.Wire{}, wireRoutes(map[string]string{"/products/p1": wireP1}))})
	require.NoError(t, m.apply(wireEvent("product.removed", 12, wireP2)))
	m.holds(wireP1)
}

func TestWireParseTimeReadsAnotherForm(t *testing.T) {
	const unix, rfc, local = `1790848800`, `"2026-10-01T10:00:00Z"`, `"2026-10-01 10:00:00"`
	event := func(occurred, updated string) []byte {
		return fmt.Appendf(nil, `{"id":"e","type":"product.updated","occurred_at":%s,"data":{"id":"p1","updated_at":%s}}`, occurred, updated)
	}
	for _, body := range [][]byte{event(unix, rfc), event(rfc, unix), event(local, rfc), event(rfc, local)} {
		_, err := birp.ParseEvent(nil, body)
		require.ErrorIs(t, err, birp.ErrInvalidEvent)
		require.ErrorContains(t, err, "Wire.ParseTime")
	}

	e, err := birp.Wire{ParseTime: func(value json.RawMessage) (time.Time, error) {
		seconds, err := strconv.ParseInt(string(value), 10, 64)
		return time.Unix(seconds, 0), err
	}}.ParseEvent(nil, event(unix, unix))
	require.NoError(t, err)
	want := time.Date(2026, 10, 1, 10, 0, 0, 0, time.UTC)
	assert.Equal(t, want, e.OccurredAt)
	assert.Equal(t, want, e.UpdatedAt)
}

func TestWireFormatTimeWritesAnotherForm(t *testing.T) {
	reply := func(r *http.Request) (int, string) {
		if r.URL.Query().Get("updated_since") != "1000" {
			return 400, `{}`
		}
		return 200, wirePage(wireP1)
	}
	params := birp.ListParams{UpdatedSince: time.Unix(1000, 0)}

	_, err := wireList(t, wireClient(t, birp.Wire{}, reply), birp.Product, params)
	require.ErrorContains(t, err, "Wire.FormatTime")

	w := birp.Wire{FormatTime: func(at time.Time) string { return strconv.FormatInt(at.Unix(), 10) }}
	rows, err := wireList(t, wireClient(t, w, reply), birp.Product, params)
	require.NoError(t, err)
	assert.Equal(t, []string{wireP1}, rows)
}

func TestWireRecordFindsARecordThatIsElsewhere(t *testing.T) {
	w := birp.Wire{Record: func(body []byte) (json.RawMessage, error) {
		var reply struct{ Product json.RawMessage }
		err := json.Unmarshal(body, &reply)
		return reply.Product, err
	}}
	for _, body := range []string{`{"product":` + wireP1 + `}`, `{"id":"request_1","product":` + wireP1 + `}`} {
		reply := wireRoutes(map[string]string{"/products/p1": body})

		_, err := birp.Get[json.RawMessage](t.Context(), wireClient(t, birp.Wire{}, reply), birp.Product, "p1")
		require.ErrorIs(t, err, birp.ErrUnexpectedReply)
		require.ErrorContains(t, err, "Wire.Record")

		got, err := birp.Get[json.RawMessage](t.Context(), wireClient(t, w, reply), birp.Product, "p1")
		require.NoError(t, err)
		assert.JSONEq(t, wireP1, string(got))
	}
}

func TestWireDeletedRecordThatIsNoLongerA404(t *testing.T) {
	emptyIsGone := func(body []byte) (json.RawMessage, error) {
		if string(body) == `{"data":null}` {
			return nil, birp.ErrNotFound
		}
		return body, nil
	}
	for name, tt := range map[string]struct {
		wire   birp.Wire
		status int
		named  string
	}{
		"GoneStatus": {birp.Wire{GoneStatus: 410}, 410, "Wire.GoneStatus"},
		"Record":     {birp.Wire{Record: emptyIsGone}, 200, "Wire.Record"},
	} {
		t.Run(name, func(t *testing.T) {
			reply := func(r *http.Request) (int, string) {
				if r.URL.Path == "/products/p2" {
					return tt.status, `{"data":null}`
				}
				return wireRoutes(map[string]string{"/products": wirePage(wireP1), "/products/p1": wireP1})(r)
			}

			m := wireHolding(t, birp.Account{Client: wireClient(t, birp.Wire{}, reply)})
			require.ErrorContains(t, m.reconcile(), tt.named)
			m.holds(wireP1, wireP2)

			m = wireHolding(t, birp.Account{Client: wireClient(t, tt.wire, reply)})
			require.NoError(t, m.reconcile())
			m.holds(wireP1)
		})
	}
}

func TestWirePageReadsAnotherFormAndNoFirstPagePassesForTheWhole(t *testing.T) {
	w := birp.Wire{Page: func(body []byte) (rows []json.RawMessage, next url.Values, err error) {
		var page struct{ Data, Items []json.RawMessage }
		err = json.Unmarshal(body, &page)
		if strings.Contains(string(body), `"p1"`) {
			next = url.Values{"page": {"2"}}
		}
		return append(page.Data, page.Items...), next, err
	}}
	for name, form := range map[string]string{
		"rows are elsewhere":     `{"items":[%s],"next_cursor":null}`,
		"no cursor":              `{"data":[%s]}`,
		"cursor is elsewhere":    `{"data":[%s],"meta":{"next_cursor":"c"}}`,
		"cursor is an object":    `{"data":[%s],"next_cursor":{"page":2}}`,
		"parameter is different": `{"data":[%s],"next_cursor":"2"}`,
	} {
		t.Run(name, func(t *testing.T) {
			reply := func(r *http.Request) (int, string) {
				if r.URL.Query().Get("page") == "2" {
					return 200, fmt.Sprintf(form, wireP2)
				}
				return 200, fmt.Sprintf(form, wireP1)
			}

			m := wireHolding(t, birp.Account{Client: wireClient(t, birp.Wire{}, reply)})
			require.ErrorContains(t, m.reconcile(), "Wire.Page")
			require.NoError(t, m.Drain(t.Context()))
			m.holds(wireP1, wireP2)

			rows, err := wireList(t, wireClient(t, w, reply), birp.Product, birp.ListParams{})
			require.NoError(t, err)
			assert.Equal(t, []string{wireP1, wireP2}, rows)
		})
	}
}

func TestWireAccountReadReplacesAReadThatLags(t *testing.T) {
	const fresh = `{"id":"p1","updated_at":"2026-10-01T10:00:00Z","external_ids":{"shop":"1"}}`
	client := wireClient(t, birp.Wire{}, wireRoutes(map[string]string{"/products/p1": `{"id":"p1","updated_at":"2026-10-01T09:00:00Z"}`}))
	tie := wireEvent("product.updated", 12, fresh)

	m := wireHolding(t, birp.Account{Client: client})
	require.ErrorContains(t, m.apply(tie), "Account.Read")
	m.holds(wireP1, wireP2)

	m = wireHolding(t, birp.Account{Client: client, Read: func(_ context.Context, resource birp.Resource, id string) (json.RawMessage, error) {
		assert.Equal(t, "product/p1", string(resource)+"/"+id)
		return []byte(fresh), nil
	}})
	require.NoError(t, m.apply(tie))
	m.holds(fresh, wireP2)
}

// No client can see whether a 429 followed work, so only the change is tested.
func TestWireRateLimitMayWorkStopsTheRepeatOfAWrite(t *testing.T) {
	var runs atomic.Int32
	reply := func(*http.Request) (int, string) {
		if runs.Add(1) == 1 {
			return 429, `{}`
		}
		return 201, `{}`
	}

	require.NoError(t, wireClient(t, birp.Wire{}, reply).Do(t.Context(), "POST", "/orders", nil, nil))
	assert.EqualValues(t, 2, runs.Swap(0))

	err := wireClient(t, birp.Wire{RateLimitMayWork: true}, reply).Do(t.Context(), "POST", "/orders", nil, nil)
	require.ErrorIs(t, err, birp.ErrOutcomeUnknown)
	assert.EqualValues(t, 1, runs.Load())
}

func TestWireVerifierHeaderReadsASignatureUnderAnotherName(t *testing.T) {
	header := http.Header{"X-Signature": wireSigned(wireP1).Header.Values("BIRP-Signature")}

	verify, err := birp.NewVerifier(birp.VerifierConfig{Secrets: []string{wireSecret}})
	require.NoError(t, err)
	err = verify(header, []byte(wireP1))
	require.ErrorIs(t, err, birp.ErrSignatureMissing)
	require.ErrorContains(t, err, "VerifierConfig.Header")

	verify, err = birp.NewVerifier(birp.VerifierConfig{Secrets: []string{wireSecret}, Header: "x-signature"})
	require.NoError(t, err)
	require.NoError(t, verify(header, []byte(wireP1)))
}

func TestWireAccountVerifierTakesAnotherScheme(t *testing.T) {
	client := wireClient(t, birp.Wire{}, wireRoutes(nil))
	request := func(token string) *http.Request {
		r := wireSigned(wireEvent("product.created", 10, wireP1))
		r.Header.Set("BIRP-Signature", token)
		return r
	}

	m := wireReceive(t, birp.Account{Client: client})
	assert.Equal(t, 401, m.deliver(request("right")))
	stats, err := m.Stats(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, stats[0].SignatureFailures)

	m = wireReceive(t, birp.Account{Client: client, Verifier: func(h http.Header, _ []byte) error {
		if h.Get("BIRP-Signature") != "right" {
			return birp.ErrSignatureWrong
		}
		return nil
	}})
	assert.Equal(t, 401, m.deliver(request("wrong")))
	assert.Equal(t, 200, m.deliver(request("right")))
	require.NoError(t, m.Drain(t.Context()))
	m.holds(wireP1)
}
