package main

import (
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

func pagingJobs() []job {
	events := func(ctx context.Context, url string) (iter.Seq2[doorloom.Event, error], error) {
		client, err := doorloomClient(url)
		if err != nil {
			return nil, err
		}
		return client.Events.List(ctx, 0), nil
	}
	products := func(ctx context.Context, url string) (iter.Seq2[record, error], error) {
		client, err := birpClient(url)
		return birp.List[record](ctx, client, birp.Product, birp.ListParams{}), err
	}
	jobs := []job{single("paging/birp", target{}, paging(50_000, productListing, products, func(r record) int64 { return r.ID }))}
	for _, f := range feeds {
		jobs = append(jobs, single("paging/doorloom/"+f.name, target{}, paging(30_000/f.units,
			func(n int) http.Handler { return eventListing(f, n) }, events, func(e doorloom.Event) int64 { return e.Meta().Sequence })))
	}
	return jobs
}

// paging lists the rows numbered 1 to n, twice. The first time fills a cache
// of the pages, so that making them is not timed.
func paging[T any](n int, api func(n int) http.Handler, list func(ctx context.Context, url string) (iter.Seq2[T, error], error), number func(T) int64) *side {
	return &side{name: ours, n: n, run: func(ctx context.Context, n int) (sample, error) {
		server := httptest.NewServer(cached(api(n)))
		defer server.Close()
		read := func(ctx context.Context) error {
			rows, err := list(ctx, server.URL)
			if err != nil {
				return err
			}
			var got tally
			for row, err := range rows {
				if err != nil {
					return err
				}
				got = tally{got.applied + 1, got.checksum + number(row)}
			}
			return expect("listed rows", got, tallyOf(0, n, 1))
		}
		if err := read(ctx); err != nil {
			return nil, err
		}
		return timed(ctx, n, read)
	}}
}

func cached(api http.Handler) http.Handler {
	var pages sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := pages.Load(r.RequestURI)
		if !ok {
			made := httptest.NewRecorder()
			api.ServeHTTP(made, r)
			page, _ = pages.LoadOrStore(r.RequestURI, made.Body.Bytes())
		}
		replyJSON(w, page.([]byte))
	})
}
