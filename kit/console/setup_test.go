package console_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

const (
	secret = "test-secret"
	parked = "?page=list&of=doorloom+receiver"
)

func anyone(http.ResponseWriter, *http.Request) (string, bool) { return "ada", true }

// fixture is a console over a real receiver, whose handler parks a booking with its status as the reason.
type fixture struct {
	t        testing.TB
	receiver *doorloom.Receiver
	handler  http.Handler
	log      bytes.Buffer
	sequence int
}

func setup(t testing.TB, d testdb.Database, accounts ...string) *fixture {
	receiver, err := doorloom.NewReceiver(t.Context(), doorloom.ReceiverConfig{
		DB: d.Open(t), Logger: slog.New(slog.DiscardHandler),
		OnBooking: func(_ context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
			if e.Booking.Status == "confirmed" {
				return nil
			}
			return doorloom.Park(errors.New(e.Booking.Status))
		},
	})
	require.NoError(t, err)
	for _, name := range accounts {
		_, err := receiver.Add(t.Context(), doorloom.Account{Name: name, Secrets: []string{secret}, NoCatchUp: true})
		require.NoError(t, err)
	}
	f := &fixture{t: t, receiver: receiver}
	f.configure(console.Config{})
	return f
}

func (f *fixture) configure(cfg console.Config) {
	if cfg.Authorize == nil {
		cfg.Authorize = anyone
	}
	cfg.Operators = append(cfg.Operators, f.receiver)
	cfg.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	var err error
	f.handler, err = console.New(cfg)
	require.NoError(f.t, err)
}

func webhook(sequence int, status string) *http.Request {
	return doorloomtest.SignedWebhook(secret, time.Now(), fmt.Appendf(nil,
		`{"id": "evt_%d", "sequence": %[1]d, "type": "booking.changed", "data": {"id": %[1]d, "revision": 1, "status": %q, "note": "personal"}}`, sequence, status))
}

// receive stores an event for each status. Their ids count up from evt_1.
func (f *fixture) receive(account string, statuses ...string) {
	for _, status := range statuses {
		f.sequence++
		answer := httptest.NewRecorder()
		f.receiver.Handler(account).ServeHTTP(answer, webhook(f.sequence, status))
		require.Equal(f.t, http.StatusOK, answer.Code)
	}
}

func (f *fixture) park(account string, reasons ...string) {
	f.receive(account, reasons...)
	require.Error(f.t, f.receiver.Drain(f.t.Context()))
}

func (f *fixture) count(filter kit.Filter) int {
	n, err := f.receiver.Count(f.t.Context(), filter)
	require.NoError(f.t, err)
	return int(n)
}

// reply is a page, which a test reads and follows as a person would.
type reply struct {
	*httptest.ResponseRecorder
	f *fixture
}

func (f *fixture) send(r *http.Request) reply {
	answer := httptest.NewRecorder()
	f.handler.ServeHTTP(answer, r)
	return reply{answer, f}
}

func (f *fixture) get(query string) reply {
	return f.send(httptest.NewRequest(http.MethodGet, "/"+query, nil))
}

func (f *fixture) post(query string) reply {
	return f.send(httptest.NewRequest(http.MethodPost, "/"+query, nil))
}

var (
	tags   = regexp.MustCompile(`(?s)<head>.*</head>|<[^>]*>`)
	anchor = regexp.MustCompile(`<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`)
	form   = regexp.MustCompile(`method="post" action="([^"]*)"`)
)

func plain(markup string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(markup, " "))), " ")
}

func (r reply) text() string { return plain(r.Body.String()) }

// follow goes through the first link that has each of the labels, in turn.
func (r reply) follow(labels ...string) reply {
	for _, label := range labels {
		links := anchor.FindAllStringSubmatch(r.Body.String(), -1)
		i := slices.IndexFunc(links, func(link []string) bool { return strings.Contains(plain(link[2]), label) })
		require.NotEqual(r.f.t, -1, i, "no link says %q in: %s", label, r.text())
		r = r.f.get(html.UnescapeString(links[i][1]))
		require.Equal(r.f.t, http.StatusOK, r.Code, r.text())
	}
	return r
}

func (r reply) action() string {
	found := form.FindStringSubmatch(r.Body.String())
	require.NotNil(r.f.t, found, r.text())
	return html.UnescapeString(found[1])
}

func (r reply) submit() reply {
	answer := r.f.post(r.action())
	if answer.Code == http.StatusSeeOther {
		return r.f.get(answer.Header().Get("Location"))
	}
	return answer
}
