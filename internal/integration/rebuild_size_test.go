package integration

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

var rebuildSize = flag.Int("rebuild", 0, "how many records to rebuild while the heap is watched; 0 skips that")

// generatedAPI lists n products and n bookings' events, and keeps none of them in memory.
func generatedAPI(t *testing.T, n int) string {
	const product = `{"id":"p%d","updated_at":"2026-10-01T08:00:00Z","name":"Green tea, loose leaf, 250 g"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		after, _ := strconv.Atoi(r.FormValue("cursor") + r.FormValue("after_sequence"))
		last, products := min(after+200, n), r.URL.Path == "/products"
		var rows []string
		for i := after + 1; i <= last; i++ {
			if products {
				rows = append(rows, fmt.Sprintf(product, i))
			} else {
				rows = append(rows, `{"event":`+booking(i, i, 1)+`}`)
			}
		}
		switch data := strings.Join(rows, ","); {
		case r.URL.Path == "/products/p1":
			_, _ = fmt.Fprintf(w, product, 1)
		case !products:
			_, _ = fmt.Fprintf(w, `{"data":[%s],"cursor":{"next_after_sequence":%d,"has_more":%t}}`, data, last, last < n)
		case last < n:
			_, _ = fmt.Fprintf(w, `{"data":[%s],"next_cursor":"%d"}`, data, last)
		default:
			_, _ = fmt.Fprintf(w, `{"data":[%s],"next_cursor":null}`, data)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// requireSmallHeap runs work, and watches the heap's objects, garbage included.
func requireSmallHeap(t *testing.T, what string, work func()) {
	t.Helper()
	done, peak := make(chan struct{}), make(chan uint64, 1)
	go func() {
		sample, highest := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
		for {
			metrics.Read(sample)
			highest = max(highest, sample[0].Value.Uint64())
			select {
			case <-done:
				peak <- highest
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	began := time.Now()
	func() {
		defer close(done)
		work()
	}()
	megabytes := <-peak >> 20
	t.Logf("%s: %v, with at most %d MB of heap", what, time.Since(began).Round(time.Millisecond), megabytes)
	require.Less(t, megabytes, uint64(100))
}

func TestRebuildAndPlanNeedLittleMemory(t *testing.T) {
	n := *rebuildSize
	if n == 0 {
		t.Skip("give -rebuild=500000")
	}
	url := generatedAPI(t, n)
	var calls atomic.Int64
	// twice loads the records, and then rebuilds them.
	twice := func(t *testing.T, r receiver, rebuild func() error) {
		for _, what := range []string{"load", "rebuild"} {
			calls.Store(0)
			requireSmallHeap(t, what, func() {
				require.NoError(t, rebuild())
				require.NoError(t, r.Drain(t.Context()))
			})
			require.GreaterOrEqual(t, calls.Load(), int64(n))
		}
	}
	t.Run("birp", func(t *testing.T) {
		eachWorld(t, func(t *testing.T, w *world) {
			client, err := birp.NewClient(birp.Config{APIKey: "key", BaseURL: url})
			require.NoError(t, err)
			r, err := birp.NewReceiver(t.Context(), birp.ReceiverConfig{DB: w.pool(), Records: map[birp.Resource]birp.RecordHandlers{
				birp.Product: birp.HandleRecords(
					func(context.Context, *sql.Tx, birp.Record[item]) error {
						calls.Add(1)
						return nil
					},
					func(context.Context, *sql.Tx, birp.Deletion) error { return errBroken }),
			}})
			require.NoError(t, err)
			_, err = r.Add(t.Context(), birp.Account{Name: "a", Client: client, Secrets: []string{secret}})
			require.NoError(t, err)
			requireSmallHeap(t, "plan", func() {
				changes := 0
				for _, err := range r.Plan(t.Context(), "a", full) {
					require.NoError(t, err)
					changes++
				}
				require.Equal(t, n, changes)
			})
			twice(t, r, func() error { return r.Rebuild(t.Context(), "a") })
		})
	})
	t.Run("doorloom", func(t *testing.T) {
		eachWorld(t, func(t *testing.T, w *world) {
			client, err := doorloom.NewClient(doorloom.Config{APIKey: "key", BaseURL: url})
			require.NoError(t, err)
			r, err := doorloom.NewReceiver(t.Context(), doorloom.ReceiverConfig{
				DB: w.pool(), OnBooking: func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
					calls.Add(1)
					return nil
				},
			})
			require.NoError(t, err)
			_, err = r.Add(t.Context(), doorloom.Account{Name: "a", Client: client, NoWebhook: true})
			require.NoError(t, err)
			twice(t, r, func() error {
				_, err := r.Rebuild(t.Context(), "a", doorloom.RebuildOptions{})
				return err
			})
		})
	})
}
