package fake

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/oncekit/oncekit/kit/kittest"
)

// Stall and StoredRateLimit act on an idempotency key, so they reach the vendor's
// handler, which must do no work for them. Only DOOLAE's fake has them.
const (
	Stall = kittest.CutBody + 1 + iota
	StoredRateLimit
)

func matches(f kittest.Fault, r *http.Request) bool {
	return (f.Method == "" || f.Method == r.Method) && strings.HasPrefix(r.URL.EscapedPath(), f.Path)
}

// errorPage is HTML because it stands for a proxy in front of the vendor.
func errorPage(f kittest.Fault) Reply {
	status := f.Status
	if status == 0 {
		status = http.StatusBadGateway
	}
	page := "<html><body><h1>" + strconv.Itoa(status) + " " + http.StatusText(status) + "</h1></body></html>\n"
	return Reply{Status: status, Body: []byte(page)}.WithHeader("Content-Type", "text/html").WithRetryAfter(f.RetryAfter)
}

type faultQueue struct {
	mu     sync.Mutex
	faults []kittest.Fault
}

func (q *faultQueue) add(faults []kittest.Fault) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.faults = append(q.faults, faults...)
}

func (q *faultQueue) clear() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.faults = nil
}

// next lets the first fault that matches r decide, even when it decides to let
// r pass, so that faults on one path happen in the order they were queued.
func (q *faultQueue) next(r *http.Request) kittest.Fault {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.faults, func(f kittest.Fault) bool { return matches(f, r) })
	if i < 0 {
		return kittest.Fault{}
	}
	fault := q.faults[i]
	switch {
	case fault.Skip > 0:
		q.faults[i].Skip--
		return kittest.Fault{}
	case fault.Times > 1:
		q.faults[i].Times--
	case fault.Times >= 0:
		q.faults = slices.Delete(q.faults, i, i+1)
	}
	return fault
}
