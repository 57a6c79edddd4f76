package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

// The stubs make each page when it is asked for, and keep nothing. The fakes
// in the vendor packages hold every record, which would count as heap.

const pageSize = 200

// serve puts handler on loopback for as long as d is open, and returns its URL.
func (d *database) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	d.onClose(func() error {
		server.Close()
		return nil
	})
	return server.URL
}

func doorloomClient(baseURL string) (*doorloom.Client, error) {
	return doorloom.NewClient(doorloom.Config{APIKey: apiKey, BaseURL: baseURL})
}

func birpClient(baseURL string) (*birp.Client, error) {
	return birp.NewClient(birp.Config{APIKey: apiKey, BaseURL: baseURL})
}

func replyJSON(w http.ResponseWriter, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) //nolint:gosec // It is the stub's own JSON. A cut-off reply fails the run at the client.
}

// listing serves the rows 1 to last, a page at a time, from the number in param.
func listing(path, param string, last int, row func(page []byte, n int) []byte, cursor func(through int) string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		after, _ := strconv.Atoi(r.URL.Query().Get(param)) // The first page has none.
		page, through := []byte(`{"data":[`), min(after+pageSize, last)
		for n := after + 1; n <= through; n++ {
			if page = row(page, n); n < through {
				page = append(page, ',')
			}
		}
		replyJSON(w, fmt.Appendf(page, `],%s}`, cursor(through)))
	})
	return mux
}

func eventListing(f feed, last int) http.Handler {
	return listing("/events", "after_sequence", last,
		func(page []byte, n int) []byte { return fmt.Appendf(page, `{"event":%s}`, f.availability(n).body()) },
		func(through int) string {
			return fmt.Sprintf(`"cursor":{"next_after_sequence":%d,"has_more":%t}`, through, through < last)
		})
}

func productListing(last int) http.Handler { return recordListing("/products", last, appendProduct) }

func recordListing(path string, last int, row func(page []byte, n int) []byte) http.Handler {
	return listing(path, "cursor", last, row, func(through int) string {
		if through == last {
			return `"next_cursor":null`
		}
		return fmt.Sprintf(`"next_cursor":"%d"`, through)
	})
}
