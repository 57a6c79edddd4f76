package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// private is in every value, key and secret that may not be printed.
const private = "alice"

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// world is the three fakes with a few records, and a webhook of each sender from long ago.
type world struct {
	t        *testing.T
	loom     *doorloomtest.Server
	lae      *doolaetest.Server
	erp      *birptest.Server
	env      map[string]string
	webhooks map[string]*capture
	// before and after make the fakes differ from what the SDK assumes.
	before func(*http.Request)
	after  func(r *http.Request, status int, body string) (int, string)
}

func setup(t *testing.T) *world {
	clock := birptest.NewClock(time.Date(2020, 1, 1, 10, 0, 0, 0, time.UTC))
	w := &world{
		t:    t,
		loom: doorloomtest.NewServer(doorloomtest.Config{Clock: clock, APIKey: private + "_key", Secret: private + "_secret"}),
		lae:  doolaetest.NewServer(doolaetest.Config{APIKey: private + "_key"}),
		erp:  birptest.NewServer(birptest.Config{Clock: clock, PageSize: 1, APIKey: private + "_key", Secret: private + "_secret"}),

		webhooks: map[string]*capture{},
		before:   func(*http.Request) {},
		after:    func(_ *http.Request, status int, body string) (int, string) { return status, body },
	}
	t.Cleanup(w.loom.Close)
	t.Cleanup(w.lae.Close)
	t.Cleanup(w.erp.Close)
	w.env = map[string]string{
		"DOORLOOM_BASE_URL": w.loom.URL, "DOORLOOM_API_KEY": w.loom.APIKey, "DOORLOOM_WEBHOOK_SECRET": w.loom.Secret,
		"DOOLAE_BASE_URL": w.lae.URL, "DOOLAE_API_KEY": w.lae.APIKey,
		"BIRP_BASE_URL": w.erp.URL, "BIRP_API_KEY": w.erp.APIKey, "BIRP_WEBHOOK_SECRET": w.erp.Secret,
	}
	property, err := w.loom.AddProperty(private, 2)
	require.NoError(t, err)
	_, err = w.loom.Book(property.ID, "2026-10-01", "2026-10-02")
	require.NoError(t, errors.Join(err, w.loom.SetRates(property.ID, "2026-10-01", "2026-10-01", "10")))
	for _, r := range birpResources {
		for i := range 2 {
			require.NoError(t, w.erp.Put(string(r.name), fmt.Sprint(private, i), map[string]string{"name": private}))
		}
	}
	w.capture("doorloom", w.loom.Webhook(w.loom.Events()[0]))
	w.capture("birp", w.erp.Webhook(w.erp.Events()[0]))
	return w
}

func (w *world) capture(vendor string, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	require.NoError(w.t, err)
	w.webhooks[vendor] = &capture{r.Header, body}
}

// editWebhook changes a webhook's body and signs it again.
func (w *world) editWebhook(vendor, pattern, with string) {
	body := regexp.MustCompile(pattern).ReplaceAll(w.webhooks[vendor].body, []byte(with))
	sign := map[string]func(string, time.Time, []byte) *http.Request{"doorloom": doorloomtest.SignedWebhook, "birp": birptest.SignedWebhook}
	w.capture(vendor, sign[vendor](private+"_secret", time.Now(), body))
}

func (w *world) captureDeletion() {
	require.NoError(w.t, w.erp.Delete("product", private+"1"))
	events := w.erp.Events()
	w.capture("birp", w.erp.Webhook(events[len(events)-1]))
}

// editReplies changes the bodies of the replies to the matching targets.
func (w *world) editReplies(target, pattern, with string) {
	w.after = func(r *http.Request, status int, body string) (int, string) {
		if regexp.MustCompile(target).MatchString(r.URL.RequestURI()) {
			body = regexp.MustCompile(pattern).ReplaceAllString(body, with)
		}
		return status, body
	}
}

// refuse answers the matching targets with a status, and a message that may not be printed.
func (w *world) refuse(target string, refusal int) {
	w.after = func(r *http.Request, status int, body string) (int, string) {
		if regexp.MustCompile(target).MatchString(r.URL.RequestURI()) {
			return refusal, `{"code":"alice","message":"alice alice_key"}`
		}
		return status, body
	}
}

func (w *world) ignore(parameter string) {
	w.before = func(r *http.Request) {
		query := r.URL.Query()
		query.Del(parameter)
		r.URL.RawQuery = query.Encode()
	}
}

// RoundTrip serves from the fakes, and dials nothing.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	assert.Equal(w.t, http.MethodGet, r.Method)
	assert.Regexp(w.t, `^/(me|events|bookings/\d+|(products|categories|orders|stock-levels)(/\w+)?)$`, r.URL.Path)
	fake, ok := map[string]http.Handler{w.loom.URL: w.loom, w.erp.URL: w.erp}["http://"+r.URL.Host]
	if !assert.True(w.t, ok, "a request to %s", r.URL.Host) {
		return nil, errors.New("not a fake")
	}
	r = r.Clone(r.Context())
	r.Body = http.NoBody
	w.before(r)
	reply := httptest.NewRecorder()
	fake.ServeHTTP(reply, r)
	status, body := w.after(r, reply.Code, reply.Body.String())
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func (w *world) file(content []byte) string {
	name := filepath.Join(w.t.TempDir(), "capture")
	require.NoError(w.t, os.WriteFile(name, content, 0o600))
	return name
}

// run also checks that nothing private is printed.
func (w *world) run(network http.RoundTripper, args ...string) (int, string) {
	for vendor, webhook := range w.webhooks {
		var header bytes.Buffer
		require.NoError(w.t, webhook.header.Write(&header))
		args = append(args, "-"+vendor+"-headers", w.file(header.Bytes()), "-"+vendor+"-body", w.file(webhook.body))
	}
	var out strings.Builder
	status := run(w.t.Context(), args, func(name string) string { return w.env[name] }, network, &out)
	assert.NotContains(w.t, strings.ToLower(out.String()), private)
	return status, out.String()
}

// lines returns what follows a label, with the vendor before it.
func lines(out, label string) (found []string) {
	for _, match := range regexp.MustCompile(`(?m)^(\w+) +`+label+` +(.*)$`).FindAllStringSubmatch(out, -1) {
		found = append(found, match[1]+" "+match[2])
	}
	return found
}

func TestAllThatAReadCanShowHoldsOfTheFakes(t *testing.T) {
	w := setup(t)
	network := new(http.Transport)
	defer network.CloseIdleConnections()
	status, out := w.run(network)
	t.Log("\n" + out)

	assert.Zero(t, status)
	assert.Len(t, lines(out, "holds"), 26)
	for _, line := range lines(out, "not checked") {
		assert.Regexp(t, needsWrite+"|captured deletion", line)
	}
	assert.Empty(t, w.lae.Requests())
	for _, r := range append(w.loom.Requests(), w.erp.Requests()...) {
		assert.Equal(t, http.MethodGet, r.Method)
	}
}

func TestCapturedDeletionShowsHowADeletedRecordReads(t *testing.T) {
	w := setup(t)
	w.captureDeletion()
	_, out := w.run(w)
	assert.Regexp(t, `holds +a deleted record answers 404`, out)

	require.NoError(t, w.erp.Put("product", private+"1", nil))
	_, out = w.run(w)
	assert.Regexp(t, `not checked +a deleted record answers 404 .*came back`, out)
}

func TestEachDifferenceFailsItsOwnLineAndNamesTheOverride(t *testing.T) {
	const loom, erp, lists = "doorloom", "birp", `^/(products|categories|orders|stock-levels)`
	moveSignature := func(vendor, name string) func(*world) {
		return func(w *world) {
			header := w.webhooks[vendor].header
			header.Set("X-Signed", header.Get(name))
			header.Del(name)
		}
	}
	for _, tt := range []struct {
		want   string
		differ func(*world)
	}{
		{`doorloom .*base URL.*404.*Config.BaseURL`, func(w *world) { w.refuse("^/me", 404) }},
		{`doorloom .*base URL.*302.*Config.BaseURL`, func(w *world) { w.refuse("^/me", 302) }},
		{`doorloom .*bearer.*401.*Wire.Authorize`, func(w *world) { w.refuse("^/me", 401) }},
		{`doorloom GET /me .*Wire.RewriteReply`, func(w *world) { w.editReplies("^/me", `"data"`, `"alice"`) }},
		{`doorloom GET /events has.*Wire.RewriteReply`, func(w *world) { w.editReplies("^/events", `"cursor"`, `"meta"`) }},
		{`doorloom GET /events has.*Wire.RewriteReply`, func(w *world) { w.editReplies("^/events", `"event"`, `"payload"`) }},
		{`doorloom .*after_sequence.*Config.HTTPClient`, func(w *world) { w.ignore("after_sequence") }},
		{`doorloom events decode \(list at data dates date\).*Wire.RewriteEvent`, func(w *world) { w.editReplies("^/events", `"date":"[^"]*"`, `"date":"alice"`) }},
		{`doorloom events decode \(webhook at data check_in`, func(w *world) { w.editWebhook(loom, `2026-10-01`, private) }},
		{`doorloom GET /bookings.*Wire.RewriteReply`, func(w *world) { w.editReplies("^/bookings", `"revision"`, `"version"`) }},
		{`doorloom GET /bookings.*Wire.RewriteReply`, func(w *world) { w.editReplies("^/bookings", `"check_in"`, `"arrival"`) }},
		{`doorloom .*it is in X-Signed.*VerifierConfig.Header`, moveSignature(loom, "X-Doorloom-Signature")},
		{`doorloom .*HMAC.*Account.Verifier`, func(w *world) { w.env["DOORLOOM_WEBHOOK_SECRET"] = private }},

		{`birp .*bearer.*401.*Wire.Authorize`, func(w *world) { w.refuse(lists, 401) }},
		{`birp .*bearer.*403.*Wire.Authorize`, func(w *world) { w.refuse(lists, 403) }},
		{`birp product is.*Wire.Resources`, func(w *world) { w.refuse("^/products", 404) }},
		{`birp category is.*Wire.Resources`, func(w *world) { w.refuse("^/categories", 404) }},
		{`birp order is.*Wire.Resources`, func(w *world) { w.refuse("^/orders", 405) }},
		{`birp stock_level is.*Wire.Resources`, func(w *world) { w.refuse("^/stock-levels", 404) }},
		{`birp a list has.*\(/orders\).*Wire.Page`, func(w *world) { w.editReplies("^/orders", `"next_cursor"`, `"next"`) }},
		{`birp a list continues.*Wire.Page`, func(w *world) { w.ignore("cursor") }},
		{`birp a record has.*\(order\).*Endpoint.ID`, func(w *world) { w.editReplies("^/orders", `"id"`, `"number"`) }},
		{`birp a record has.*\(webhook\).*Endpoint.ID`, func(w *world) { w.editWebhook(erp, `"id":"alice0"`, `"sku":"alice0"`) }},
		{`birp times.*\(order\).*Wire.ParseTime`, func(w *world) { w.editReplies("^/orders", `"2020-[^"]*"`, `"alice"`) }},
		{`birp times.*\(webhook\).*Wire.ParseTime`, func(w *world) { w.editWebhook(erp, `"2020-[^"]*"`, `1577872800`) }},
		{`birp updated_since.*400.*Wire.FormatTime`, func(w *world) { w.refuse("updated_since", 400) }},
		{`birp updated_since.*Wire.FormatTime`, func(w *world) { w.ignore("updated_since") }},
		{`birp updated_since.*Wire.FormatTime`, func(w *world) { w.editReplies("updated_since", `(?s).+`, `{"data":[],"next_cursor":null}`) }},
		{`birp PATH.*Wire.Record`, func(w *world) { w.editReplies("^/orders/", `(?s).+`, `{"order":$0}`) }},
		{`birp PATH.*Wire.Record`, func(w *world) { w.editReplies("^/orders/", `alice0`, `alice9`) }},
		{`birp PATH.*404.*Account.Read`, func(w *world) { w.refuse("^/orders/", 404) }},
		{`birp a deleted.*410.*Wire.GoneStatus`, func(w *world) { w.captureDeletion(); w.refuse("^/products/alice1", 410) }},
		{`birp a deleted.*Wire.Record`, func(w *world) { w.captureDeletion(); w.refuse("^/products/alice1", 200) }},
		{`birp a read is.*Account.Read`, func(w *world) { w.editReplies("^/products/", `2020-`, `2019-`) }},
		{`birp an event has`, func(w *world) { w.webhooks[erp].header.Set("BIRP-Event-Id", private) }},
		{`birp an event's type.*Wire.EventType`, func(w *world) { w.editWebhook(erp, `"type"`, `"event"`) }},
		{`birp an event's type.*Wire.Resources`, func(w *world) { w.editWebhook(erp, `product\.`, `alice.`) }},
		{`birp .*it is in X-Signed.*VerifierConfig.Header`, moveSignature(erp, "BIRP-Signature")},
		{`birp .*no other header.*Account.Verifier`, func(w *world) { w.webhooks[erp].header.Del("BIRP-Signature") }},
		{`birp .*HMAC.*Account.Verifier`, func(w *world) { w.webhooks[erp].header.Set("BIRP-Signature", "sha256=alice") }},
	} {
		t.Run(tt.want, func(t *testing.T) {
			w := setup(t)
			tt.differ(w)
			status, out := w.run(w)
			assert.Equal(t, exitFails, status)
			require.Len(t, lines(out, "fails"), 1, out)
			assert.Regexp(t, tt.want, lines(out, "fails")[0])
		})
	}
}

func TestWhatWasNotSeenIsNotSaidToHold(t *testing.T) {
	for want, differ := range map[string]func(*world){
		`BIRP_WEBHOOK_SECRET is not set`: func(w *world) { delete(w.env, "BIRP_WEBHOOK_SECRET") },
		`taken for a step`:               func(w *world) { w.editWebhook("birp", `\.created`, `.alice`) },
		`no list has a second page`:      func(w *world) { w.editReplies("", `"next_cursor":"[^"]*"`, `"next_cursor":null`) },
		`it lists no event`:              func(w *world) { w.loom.Expire(100) },
		`the key may not read it`:        func(w *world) { w.refuse("^/products", 403) },
	} {
		w := setup(t)
		differ(w)
		status, out := w.run(w)
		assert.Zero(t, status, out)
		assert.Regexp(t, `not checked .*`+want, out)
	}
}

func TestVendorWithNoKeyIsNotCalled(t *testing.T) {
	w := setup(t)
	network := roundTripper(func(*http.Request) (*http.Response, error) {
		t.Error("a request was sent")
		return nil, errors.New("not sent")
	})

	maps.DeleteFunc(w.env, func(name, _ string) bool { return strings.HasSuffix(name, "API_KEY") })
	status, out := w.run(network)
	assert.Zero(t, status)
	assert.Regexp(t, `doorloom +holds +the signature is t=`, out)

	w.env, w.webhooks = nil, nil
	status, out = w.run(network)
	assert.Zero(t, status)
	assert.Len(t, lines(out, "not checked"), strings.Count(out, "\n"))
	assert.Contains(t, out, "DOOLAE_API_KEY is not set")
}

func TestClientRefusesEveryWrite(t *testing.T) {
	w := setup(t)
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
		r, err := http.NewRequestWithContext(t.Context(), method, w.loom.URL+"/sync", strings.NewReader("{}"))
		require.NoError(t, err)
		_, err = readOnly{w}.RoundTrip(r) //nolint:bodyclose // There is no reply.
		require.ErrorContains(t, err, "only GET")
	}
	assert.Empty(t, w.loom.Requests())
}

func TestVendorsThatHangEndWithinAMinute(t *testing.T) {
	env := setup(t).env
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		status, out := (&world{t: t, env: env}).run(roundTripper(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, errors.New(private)
		}))
		assert.Less(t, time.Since(start), time.Minute)
		assert.Equal(t, exitIncomplete, status)
		assert.Empty(t, lines(out, "(?:holds|fails)"))
		assert.Len(t, lines(out, "problem"), 5)
	})
}

func TestOutageIsAProblemAndNoFailure(t *testing.T) {
	w := setup(t)
	w.refuse("^/events", 503)
	status, out := w.run(w)
	assert.Equal(t, exitIncomplete, status)
	assert.Equal(t, []string{"doorloom GET /events answered 503"}, lines(out, "problem"))
	assert.Regexp(t, `not checked +GET /events has`, out)
}

func TestUnknownFieldsAreNamedUnlessTheyMayBeData(t *testing.T) {
	w := setup(t)
	w.editWebhook("doorloom", `(?s).+`, `{"id":"e","sequence":1,"type":"booking.changed","sent_at":"alice","data":{
		"id":1,"guest":{"alice":{}},"pricing":{"total":1,"tax":2},"by_guest":{"alice":1},
		"Alice Smith":1,"alice@example.com":1,"alice_123":1,"alice_secret":1,"alice\n":1}}`)
	w.editReplies("^/events", `"available_units"`, `"free_units"`)
	_, out := w.run(w)
	assert.Equal(t, []string{
		"doorloom availability.changed.dates[].free_units",
		"doorloom booking.changed." + withheld,
		"doorloom booking.changed.by_guest",
		"doorloom booking.changed.guest." + withheld,
		"doorloom booking.changed.pricing.tax",
		"doorloom event.sent_at",
		"birp category.name", "birp order.name", "birp product.name", "birp stock_level.name",
	}, lines(out, "unknown"))
}

func TestHeadersAreReadAsPeopleCaptureThem(t *testing.T) {
	w := setup(t)
	webhook := w.webhooks["birp"]
	w.webhooks = nil
	for _, form := range []string{
		"POST /hook?token=alice HTTP/1.1\r\nHost: a\r\nBIRP-Signature: %s\r\n\r\n",
		"POST https://a/hook HTTP/1.1\nbirp-signature:%s",
		":method: POST\nBIRP-SIGNATURE :\t%s \n",
		"> POST /hook HTTP/2\r\n> birp-signature: %s\r\n> \r\n",
		"\ufeffBirp-Signature: %s\n",
	} {
		header := w.file(fmt.Appendf(nil, form, webhook.header.Get("BIRP-Signature")))
		status, out := w.run(w, "-birp-headers", header, "-birp-body", w.file(fmt.Appendln(nil, string(webhook.body))))
		assert.Zero(t, status, form)
		assert.Regexp(t, `birp +holds +the signature is t=`, out, form)
	}
}

func TestUnusableInputNamesItsCause(t *testing.T) {
	w := setup(t)
	w.webhooks = nil
	file := w.file([]byte(private))
	for want, args := range map[string][]string{
		"together":     {"-birp-body", file},
		"absent":       {"-birp-body", file, "-birp-headers", file + "absent"},
		"Name: value":  {"-birp-body", file, "-birp-headers", file},
		"Usage":        {private},
		"but not defi": {"-nope"},
	} {
		status, out := w.run(w, args...)
		assert.Equal(t, exitIncomplete, status)
		assert.Contains(t, out, want)
	}

	w.env["BIRP_BASE_URL"], w.env["DOOLAE_BASE_URL"] = "", w.lae.URL+"?key=alice"
	status, out := w.run(w)
	assert.Equal(t, exitIncomplete, status)
	assert.Regexp(t, `(?s)doolae +problem .*BaseURL may not.*birp +problem .*BaseURL is required`, out)
}
