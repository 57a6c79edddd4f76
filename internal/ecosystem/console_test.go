package ecosystem

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

// site is a console, under a prefix, over a receiver and an outbox that need a person.
type site struct {
	url      string
	receiver *doorloom.Receiver
	outbox   *doolae.Outbox
	vendor   *doolaetest.Server
}

func newSite(t *testing.T) site {
	ctx, db := t.Context(), moderncStack.open(t, sqliteFile(t))
	receiver := newReceiver(t, doorloom.ReceiverConfig{DB: db, OnBooking: func(_ context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
		switch e.Booking.Status {
		case "confirmed":
			return nil
		case "unmapped":
			return doorloom.Park(fmt.Errorf("booking %d: no room is mapped to its unit", e.Booking.ID))
		case "locked":
			return errors.New("save the stay: the season is being closed")
		}
		return doorloom.Park(errors.New(e.Booking.Status))
	}}, "harbour-view", "hill-lodge", "lakeside")
	for i, status := range []string{"confirmed", "unmapped", "unmapped", "unmapped", "check-out is before check-in", "locked"} {
		deliver(t, receiver.Handler("lakeside"), booking(i+1, 4100+i, 1, status))
	}
	deliver(t, receiver.Handler("hill-lodge"), booking(7, 5200, 1, "locked"))
	require.Error(t, receiver.Drain(ctx))

	// A reply is lost, and the next try comes after its key may have expired.
	clock := doolaetest.NewClock(time.Now().Add(-25 * time.Hour))
	outbox, vendor := newOutbox(t, doolae.OutboxConfig{DB: db, Clock: clock})
	vendor.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Times: -1})
	require.NoError(t, outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return outbox.Queue(ctx, tx, notice("notice/room_12/2026-10"))
	}))
	require.Error(t, outbox.Drain(ctx))
	clock.Advance(25 * time.Hour)
	vendor.ClearFaults()
	_ = outbox.Drain(ctx)
	require.Equal(t, kit.StateInDoubt, stateOf(t, outbox, "notice/room_12/2026-10"))

	pages, err := console.New(console.Config{
		Operators: []kit.Operator{receiver, outbox}, ShowPayloads: true, Logger: quiet,
		Authorize: func(http.ResponseWriter, *http.Request) (string, bool) { return "tester", true },
	})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/admin/events/", http.StripPrefix("/admin/events", pages))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return site{server.URL + "/admin/events/", receiver, outbox, vendor}
}

// tour visits every kind of page.
func (s site) tour(b browser, visit func(page string)) {
	b.load(chromedp.Navigate(s.url))
	visit("overview")
	b.press("accounts")
	visit("accounts")
	b.load(chromedp.Navigate(s.url + "?page=list&of=doorloom+receiver"))
	b.tabTo("Filter")
	b.do(chromedp.KeyEvent(kb.Enter))
	visit("list")
	b.press("Discard…")
	visit("confirm")
	b.press("evt_")
	visit("event")
	b.press("Overview", "1 in doubt", "notice/")
	visit("write")
	b.load(chromedp.Navigate(s.url + "?page=search&q=evt_1"))
	visit("search")
	b.load(chromedp.Navigate(s.url + "?page=missing"))
	visit("error")
}

func TestConsoleInChromium(t *testing.T) {
	tab := newBrowser(t)
	run := func(name string, test func(*testing.T, browser, site)) {
		t.Run(name, func(t *testing.T) { test(t, browser{t, tab.ctx}, newSite(t)) })
	}
	run("EveryPageFitsTheScreen", everyPageFitsTheScreen)
	run("KeyboardAloneRetriesResolvesAndFinds", keyboardAloneRetriesResolvesAndFinds)
	run("WriteInDoubtIsSentOnlyOnAPersonsWord", writeInDoubtIsSentOnlyOnAPersonsWord)
	run("TextStaysTextAndFitsAPhone", textStaysTextAndFitsAPhone)
	run("FormOnAnotherOriginIsRefused", formOnAnotherOriginIsRefused)
}

func assertFits(t *testing.T, b browser, page string) {
	assert.Zero(t, evaluate[int](b, `(e => e.scrollWidth - e.clientWidth)(document.documentElement)`), "%s scrolls sideways", page)
}

func everyPageFitsTheScreen(t *testing.T, b browser, s site) {
	for _, screen := range []struct {
		name, scheme, background string
		width                    int64
	}{{"desktop", "light", "rgb(247, 247, 245)", 1100}, {"phone", "dark", "rgb(20, 22, 25)", 360}} {
		b.emulate(screen.width, screen.scheme)
		s.tour(b, func(page string) {
			assertFits(t, b, page)
			assert.Equal(t, screen.background, evaluate[string](b, `getComputedStyle(document.body).backgroundColor`), "the policy must allow the style sheet")
			assert.Zero(t, evaluate[int](b, `document.scripts.length + performance.getEntriesByType("resource").length`))
			b.screenshot(screen.name + "-" + page)
		})
	}
}

func keyboardAloneRetriesResolvesAndFinds(t *testing.T, b browser, s site) {
	b.load(chromedp.Navigate(s.url))
	require.Contains(t, b.text(), "2 accounts need a person")
	b.press("4 parked", "no room is mapped", "Retry…", "Retry: 3 events")
	require.Contains(t, b.text(), "Queued again: 3 events.")
	assert.Equal(t, kit.StateParked, stateOf(t, s.receiver, "evt_5"))
	assert.NotEqual(t, kit.StateParked, stateOf(t, s.receiver, "evt_2"))

	b.press("Overview", "1 in doubt", "notice/", "It was sent…", "It was sent: 1 write")
	require.NoError(t, s.outbox.Drain(t.Context()))
	assert.Len(t, notified(t, s.vendor), 1)
	b.tabTo("Event or write id")
	b.do(chromedp.KeyEvent("notice/room_12/2026-10"))
	b.load(chromedp.KeyEvent(kb.Enter))
	assert.Equal(t, "sent", evaluate[string](b, `document.querySelector(".badge").innerText`))
	assert.Contains(t, evaluate[string](b, `location.href`), s.url)
}

func writeInDoubtIsSentOnlyOnAPersonsWord(t *testing.T, b browser, s site) {
	b.load(chromedp.Navigate(s.url))
	b.press("1 in doubt")
	assert.NotContains(t, b.text(), "Retry")
	b.press("Send it…")
	require.NoError(t, s.outbox.Drain(t.Context()))
	require.Len(t, notified(t, s.vendor), 1)
	b.press("Send it: 1 write")
	require.NoError(t, s.outbox.Drain(t.Context()))
	require.Len(t, notified(t, s.vendor), 2)
}

func textStaysTextAndFitsAPhone(t *testing.T, b browser, s site) {
	markup := `"'></pre></title><i id=markup>&amp;` + strings.Repeat("W", 60)
	_, err := s.receiver.Add(t.Context(), doorloom.Account{Name: markup, Secrets: []string{secret}, NoCatchUp: true})
	require.NoError(t, err)
	deliver(t, s.receiver.Handler(markup), doorloomtest.SignedWebhook(secret, time.Now(), fmt.Appendf(nil,
		`{"id": %q, "sequence": 1, "type": "booking.changed", "data": {"id": 1, "revision": 1, "status": %[1]q}}`, markup)))
	require.Error(t, s.receiver.Drain(t.Context()))

	b.emulate(320, "light")
	b.load(chromedp.Navigate(s.url))
	for _, next := range []string{"1 parked", "Discard…", "<i id=markup>", "doorloom receiver", "oncekit"} {
		assert.Contains(t, b.text(), markup)
		assert.Zero(t, evaluate[int](b, `document.querySelectorAll("#markup").length`))
		assertFits(t, b, "the page before "+next)
		b.press(next)
	}
}

func formOnAnotherOriginIsRefused(t *testing.T, b browser, s site) {
	b.load(chromedp.Navigate(s.url))
	b.press("4 parked", "evt_5", "Discard…")
	action := evaluate[string](b, `document.querySelector("form[method=post]").getAttribute("action")`)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><form method=post action="%s"><button>Go</button></form>`, html.EscapeString(s.url+action))
	}))
	defer other.Close()

	b.load(chromedp.Navigate(other.URL))
	b.tabTo("Go")
	require.Equal(t, http.StatusForbidden, b.load(chromedp.KeyEvent(kb.Enter)))
	require.Equal(t, kit.StateParked, stateOf(t, s.receiver, "evt_5"))

	b.load(chromedp.Navigate(s.url + strings.Replace(action, "page=item", "page=confirm", 1)))
	b.press("Discard: 1 event")
	require.Equal(t, kit.StateDiscarded, stateOf(t, s.receiver, "evt_5"), "the same form works from the console's own page")
}
