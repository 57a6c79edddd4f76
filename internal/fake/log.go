package fake

import (
	"bytes"
	"net/http"
	"net/url"
	"sync"
)

const maxLoggedRequests = 10_000

// Request is an API request that a fake received.
type Request struct {
	Method string
	// Path is escaped, as it was sent.
	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
}

type requestLog struct {
	mu       sync.Mutex
	requests []Request
}

func (l *requestLog) add(r Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.requests) == maxLoggedRequests {
		l.requests[0] = Request{}
		l.requests = l.requests[1:]
	}
	l.requests = append(l.requests, r)
}

func (l *requestLog) snapshot() []Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := make([]Request, len(l.requests))
	for i, r := range l.requests {
		r.Query = url.Values(http.Header(r.Query).Clone())
		r.Header = r.Header.Clone()
		r.Body = bytes.Clone(r.Body)
		requests[i] = r
	}
	return requests
}
