package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

// stub is an operator that has only stats.
type stub struct {
	kit.Operator
	name  string
	stats func(context.Context) ([]kit.Stats, error)
}

func (s stub) Name() string                                   { return s.name }
func (s stub) Stats(ctx context.Context) ([]kit.Stats, error) { return s.stats(ctx) }

func (s stub) Lookup(ctx context.Context, _, _ string) ([]kit.Item, error) {
	_, err := s.stats(ctx)
	return nil, err
}

func withStats(name string, stats ...kit.Stats) stub {
	return stub{name: name, stats: func(context.Context) ([]kit.Stats, error) { return stats, nil }}
}

func TestNewNeedsAnAuthorizerAndAnOperator(t *testing.T) {
	for want, cfg := range map[string]console.Config{
		"Authorize":    {Operators: []kit.Operator{stub{}}},
		"at least one": {Authorize: anyone},
		"no nil":       {Authorize: anyone, Operators: []kit.Operator{stub{}, nil}},
	} {
		_, err := console.New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestRefusedRequestSeesAndChangesNothing(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room")
	discard := f.get(parked).follow("Discard…").action()
	for _, c := range []struct {
		authorize console.Authorizer
		given     string
		want      int
	}{
		{func(http.ResponseWriter, *http.Request) (string, bool) { return "ada", false }, "", http.StatusForbidden},
		{func(w http.ResponseWriter, r *http.Request) (string, bool) {
			http.Redirect(w, r, "/login", http.StatusFound)
			return "", false
		}, "", http.StatusFound},
		{console.Password("right"), "wrong", http.StatusUnauthorized},
		{console.Password(""), "", http.StatusUnauthorized},
	} {
		f.configure(console.Config{Authorize: c.authorize})
		for _, r := range []*http.Request{httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRequest(http.MethodPost, "/"+discard, nil)} {
			r.SetBasicAuth("ada", c.given)
			answer := f.send(r)
			assert.Equal(t, c.want, answer.Code)
			assert.NotContains(t, answer.text(), "lakeside")
		}
	}
	require.Equal(t, 1, f.count(kit.Filter{}))

	f.configure(console.Config{Authorize: console.Password("right")})
	r := httptest.NewRequest(http.MethodPost, "/"+discard, nil)
	r.SetBasicAuth("grace", "right")
	r.Header.Set("Sec-Fetch-Site", "cross-site")
	require.Equal(t, http.StatusForbidden, f.send(r).Code)
	r.Header.Set("Sec-Fetch-Site", "same-origin")
	require.Equal(t, http.StatusSeeOther, f.send(r).Code)
	assert.Regexp(t, `user=grace action=discard operator="doorloom receiver" .*changed=1`, f.log.String())
}

func TestOverviewSaysWhoNeedsAPersonAndWhy(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "calm", "harbour", "lakeside")
	require.Contains(t, f.get("").text(), "All is well")
	f.park("harbour", "no such season")
	f.park("lakeside", "no room", "no room")
	f.configure(console.Config{Operators: []kit.Operator{withStats("doolae outbox",
		kit.Stats{Account: "down", Outage: "503 from the vendor"},
		kit.Stats{Account: "behind", CatchUpError: "401", SignatureFailures: 1200},
		kit.Stats{Account: "stopped", Pending: 3, OldestPending: 3 * time.Hour},
		kit.Stats{Account: "busy", Pending: 3, OldestPending: time.Second},
	)}})

	text := f.get("").text()
	assert.Regexp(t, `2 accounts need a person 3 more to watch.* lakeside doorloom receiver 2 parked .*no room harbour .*no such season down`, text)
	for _, want := range []string{"outage 503 from the vendor", "catch-up failed 401", "1,200 refused", "3 pending The oldest has waited 3 h"} {
		assert.Contains(t, text, want)
	}
	assert.NotRegexp(t, "calm|busy", text)
}

func TestOperatorThatFailsOrHangsHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, err := console.New(console.Config{Authorize: anyone, Operators: []kit.Operator{
			stub{name: "birp receiver", stats: func(context.Context) ([]kit.Stats, error) { return nil, errors.New("connection refused") }},
			stub{name: "birp receiver", stats: func(ctx context.Context) ([]kit.Stats, error) { <-ctx.Done(); return nil, ctx.Err() }},
			withStats("doolae outbox", kit.Stats{Account: "main", Pending: 7}),
		}})
		require.NoError(t, err)
		f := &fixture{t: t, handler: handler}
		for query, want := range map[string]string{"": "Not everything could be read.* 7 pending", "?page=search&q=x": "Nothing found"} {
			text := f.get(query).text()
			assert.Regexp(t, want, text)
			assert.Contains(t, text, "The birp receiver could not be read: connection refused")
			assert.Contains(t, text, "The birp receiver 2 could not be read: context deadline exceeded")
		}
	})
}

func TestPagesTogetherShowEverythingOnce(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", slices.Repeat([]string{"no room"}, 100)...)
	var stats []kit.Stats
	for n := range 230 {
		stats = append(stats, kit.Stats{Account: fmt.Sprint("tenant_", n), Outage: "down"})
	}
	f.configure(console.Config{Operators: []kit.Operator{withStats("doolae outbox", stats...)}})

	for _, c := range []struct {
		query, pattern string
		pages, want    int
	}{{parked, `evt_\d+`, 2, 100}, {"", `tenant_\d+`, 12, 230}, {"?page=accounts&of=doolae+outbox", `tenant_\d+`, 3, 230}} {
		page := f.get(c.query)
		text := page.text()
		for range c.pages - 1 {
			page = page.follow("Next page")
			text += page.text()
		}
		assert.NotContains(t, page.text(), "Next page")
		found := regexp.MustCompile(c.pattern).FindAllString(text, -1)
		assert.Len(t, found, c.want)
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(found))), c.want)
	}
}

func TestPayloadIsHiddenUnlessEnabled(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room")
	item := f.get(parked).follow("evt_1")
	for _, page := range []reply{f.get(""), f.get(parked), f.get("?page=search&q=evt_1"), item, item.follow("Discard…")} {
		assert.NotContains(t, page.Body.String(), "&#34;note&#34;")
	}
	f.configure(console.Config{ShowPayloads: true})
	assert.Contains(t, f.get(parked).follow("evt_1").Body.String(), "&#34;note&#34;")
}

func TestSearchTellsWhatBecameOfAnEvent(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "confirmed", "no room")
	for id, want := range map[string]string{"evt_1": "applied", "+evt_2%09": "parked", "evt_3": "Nothing found", "": "Nothing found"} {
		assert.Contains(t, f.get("?page=search&q="+id).text(), want)
	}
}

func TestWrongAddressIsRefusedWithItsCause(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	for query, want := range map[string]string{
		"?page=other":                             "no such page",
		"?page=list&of=other":                     "no such receiver",
		"?%zz":                                    "malformed",
		"?after=-1":                               `invalid "after"`,
		"?page=search&q=%00":                      `invalid "q"`,
		parked + "&account=%ff":                   `invalid "account"`,
		parked + "&state=applied":                 `invalid "state"`,
		parked + "&since=yesterday":               `invalid "since"`,
		"?page=item&of=doorloom+receiver":         `invalid "id"`,
		"?page=item&of=doorloom+receiver&id=7":    "no longer waiting",
		"?page=confirm&of=doorloom+receiver&id=0": `invalid "id"`,
		"?page=confirm&of=doorloom+receiver&state=in+doubt&action=retry": "no such action",
	} {
		answer := f.get(query)
		assert.Contains(t, []int{http.StatusBadRequest, http.StatusNotFound}, answer.Code, query)
		assert.Contains(t, answer.text(), want, query)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, f.send(httptest.NewRequest(http.MethodDelete, "/", nil)).Code)
}

func TestNoLinkOrRedirectNamesAPath(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room")
	item := f.get(parked).follow("evt_1")
	for _, page := range []reply{f.get(""), f.get("").follow("1 account"), f.get(parked), item, item.follow("Discard…")} {
		assert.NotRegexp(t, `(href|action)="[^?#d]`, page.Body.String())
		assert.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
	}
	assert.Regexp(t, `^\?`, f.post("any/prefix"+item.action()).Header().Get("Location"))
}
