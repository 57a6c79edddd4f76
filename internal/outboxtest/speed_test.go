package outboxtest

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/testdb"
)

// eachOutbox runs a benchmark on each database, against a vendor that only calls serve.
func eachOutbox(b *testing.B, concurrency int, serve func(), run func(*testing.B, *doolae.Outbox)) {
	for i, fresh := range []func(testing.TB) testdb.Database{testdb.SQLite, testdb.Postgres} {
		b.Run([]string{"sqlite", "postgres"}[i], func(b *testing.B) {
			vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				serve()
				_, _ = io.WriteString(w, `{"id":"notification_1"}`)
			}))
			defer vendor.Close()
			pool := fresh(b).Open(b)
			pool.SetMaxIdleConns(16)
			_, err := pool.ExecContext(b.Context(), `CREATE TABLE results (n bigint NOT NULL, id text NOT NULL, outcome text NOT NULL)`)
			require.NoError(b, err)
			client, err := doolae.NewClient(doolae.Config{APIKey: "key", BaseURL: vendor.URL})
			require.NoError(b, err)
			o, err := doolae.NewOutbox(b.Context(), doolae.OutboxConfig{DB: pool, OnResult: save, Options: doolae.OutboxOptions{Concurrency: concurrency}})
			require.NoError(b, err)
			require.NoError(b, o.Add(b.Context(), doolae.Account{Name: home, Client: client}))
			b.ResetTimer()
			run(b, o)
		})
	}
}

func BenchmarkQueue(b *testing.B) {
	for _, lane := range []string{"", "lane"} {
		b.Run("lane="+lane, func(b *testing.B) {
			eachOutbox(b, 0, func() {}, func(b *testing.B, o *doolae.Outbox) {
				for i := range b.N {
					require.NoError(b, queueAll(b.Context(), o, notice(strconv.Itoa(i), lane)))
				}
			})
		})
	}
}

// BenchmarkSend times a backlog of b.N writes, each with a result that commits.
func BenchmarkSend(b *testing.B) {
	for _, c := range []struct {
		concurrency, lanes int
		delay              time.Duration
	}{{8, 0, 0}, {32, 0, 0}, {8, 100, 0}, {16, 0, 20 * time.Millisecond}} {
		b.Run(fmt.Sprintf("concurrency=%d,lanes=%d,delay=%s", c.concurrency, c.lanes, c.delay), func(b *testing.B) {
			eachOutbox(b, c.concurrency, func() { time.Sleep(c.delay) }, func(b *testing.B, o *doolae.Outbox) {
				writes := notices(ids("n", b.N), "")
				for i := range min(c.lanes, 1) * b.N {
					writes[i].Lane = strconv.Itoa(i % c.lanes)
				}
				for part := range slices.Chunk(writes, 1000) {
					require.NoError(b, queueAll(b.Context(), o, part...))
				}
				b.ResetTimer()
				require.NoError(b, o.Drain(b.Context()))
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
			})
		})
	}
}

// BenchmarkIdleLatency times a write from the start of its commit to its request.
func BenchmarkIdleLatency(b *testing.B) {
	arrived := make(chan time.Time, 1)
	eachOutbox(b, 0, func() { arrived <- time.Now() }, func(b *testing.B, o *doolae.Outbox) {
		ctx, cancel := context.WithCancel(b.Context())
		ended := make(chan error)
		go func() { ended <- o.Run(ctx) }()
		waits := make([]time.Duration, b.N)
		for i := range waits {
			time.Sleep(30 * time.Millisecond)
			var queued time.Time
			require.NoError(b, o.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
				defer func() { queued = time.Now() }()
				return o.Queue(ctx, tx, notice(strconv.Itoa(i), "lane"))
			}))
			waits[i] = (<-arrived).Sub(queued)
		}
		cancel()
		require.NoError(b, <-ended)
		slices.Sort(waits)
		b.ReportMetric(waits[b.N/2].Seconds()*1e3, "p50-ms")
		b.ReportMetric(waits[b.N*99/100].Seconds()*1e3, "p99-ms")
	})
}
