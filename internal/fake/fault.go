package fake

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// FaultKind is a way for a request to go wrong.
type FaultKind int

// Each fake documents the kinds that it exports. Stall and StoredRateLimit act
// on an idempotency key, so they reach the vendor's handler, which must do no
// work for them.
const (
	NoFault FaultKind = iota
	Drop
	DropAfterCommit
	Hang
	HangAfterCommit
	ServerError
	ServerErrorAfterCommit
	RateLimit
	CutBody
	Stall
	StoredRateLimit
)

// Fault makes matching requests go wrong.
type Fault struct {
	// Kind is what goes wrong. The zero value lets the request through.
	Kind FaultKind
	// Method is the HTTP method to match. Empty matches any.
	Method string
	// Path is a prefix of the escaped path to match. Empty matches any.
	Path string
	// Skip is how many matching requests pass before the first one fails.
	Skip int
	// Times is how many requests fail. Zero means one; negative means all.
	Times int
	// Status is the status of a server error. Zero means 502.
	Status int
	// RetryAfter, if positive, is sent with a 429 or a server error, rounded
	// up to whole seconds.
	RetryAfter time.Duration
}

func (f Fault) matches(r *http.Request) bool {
	return (f.Method == "" || f.Method == r.Method) && strings.HasPrefix(r.URL.EscapedPath(), f.Path)
}

// errorPage is HTML because it stands for a proxy in front of the vendor.
func (f Fault) errorPage() Reply {
	status := f.Status
	if status == 0 {
		status = http.StatusBadGateway
	}
	page := "<html><body><h1>" + strconv.Itoa(status) + " " + http.StatusText(status) + "</h1></body></html>\n"
	return Reply{Status: status, Body: []byte(page)}.WithHeader("Content-Type", "text/html").WithRetryAfter(f.RetryAfter)
}

type faultQueue struct {
	mu     sync.Mutex
	faults []Fault
}

func (q *faultQueue) add(faults []Fault) {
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
func (q *faultQueue) next(r *http.Request) Fault {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.faults, func(f Fault) bool { return f.matches(r) })
	if i < 0 {
		return Fault{}
	}
	fault := q.faults[i]
	switch {
	case fault.Skip > 0:
		q.faults[i].Skip--
		return Fault{}
	case fault.Times > 1:
		q.faults[i].Times--
	case fault.Times >= 0:
		q.faults = slices.Delete(q.faults, i, i+1)
	}
	return fault
}
