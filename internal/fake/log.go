package fake

import (
	"bytes"
	"net/http"
	"net/url"
	"sync"

	"github.com/oncekit/oncekit/kit/kittest"
)

const maxLoggedRequests = 10_000

type requestLog struct {
	mu       sync.Mutex
	requests []kittest.Request
}

func (l *requestLog) add(r kittest.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.requests) == maxLoggedRequests {
		l.requests[0] = kittest.Request{}
		l.requests = l.requests[1:]
	}
	l.requests = append(l.requests, r)
}

func (l *requestLog) snapshot() []kittest.Request {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := make([]kittest.Request, len(l.requests))
	for i, r := range l.requests {
		r.Query = url.Values(http.Header(r.Query).Clone())
		r.Header = r.Header.Clone()
		r.Body = bytes.Clone(r.Body)
		requests[i] = r
	}
	return requests
}
