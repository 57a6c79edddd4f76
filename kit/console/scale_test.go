package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

// BenchmarkPages loads each page with 1,000 accounts and 100,000 parked events.
func BenchmarkPages(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { benchmarkPages(b, testdb.SQLite(b)) })
	b.Run("postgres", func(b *testing.B) { benchmarkPages(b, testdb.Postgres(b)) })
}

func benchmarkPages(b *testing.B, d testdb.Database) {
	const events = 100_000
	var accounts []string
	for n := range 1000 {
		accounts = append(accounts, fmt.Sprint("tenant_", n))
	}
	f := setup(b, d, accounts...)
	var senders errgroup.Group
	senders.SetLimit(500)
	for n := range events {
		senders.Go(func() error {
			// With no booking in it, the event cannot be decoded.
			body := fmt.Appendf(nil, `{"id": "evt_%d", "sequence": %d, "type": "booking.changed", "note": "%0900d"}`, n, n%100+1, 0)
			f.receiver.Handler(accounts[n/100]).ServeHTTP(httptest.NewRecorder(), doorloomtest.SignedWebhook(secret, time.Now(), body))
			return nil
		})
	}
	require.NoError(b, senders.Wait())
	_ = f.receiver.Drain(b.Context())
	require.Equal(b, events, f.count(kit.Filter{}))

	for _, page := range [][2]string{
		{"overview", ""},
		{"accounts", "?page=accounts&of=doorloom+receiver"},
		{"list", parked},
		{"list of an account", parked + "&account=tenant_999"},
		{"confirm", "?page=confirm&of=doorloom+receiver&action=retry"},
		{"search", "?page=search&q=evt_99999"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				require.Equal(b, http.StatusOK, f.get(page[1]).Code)
			}
		})
	}
}
