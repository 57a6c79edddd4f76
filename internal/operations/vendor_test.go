package operations

import (
	"context"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/oncekit/oncekit/kit"
)

// changeKinds is how many kinds of change each vendor has.
const changeKinds = 6

// vendor is one vendor's fakes, one for each account, and the application's use of its receiver.
type vendor interface {
	// newReceiver returns a receiver for the replica, and the function that adds an account to it.
	newReceiver(ctx context.Context, r *replica) (kit.Receiver, func(account int) error, error)
	// change makes a change, and returns its events. Unless newer is set, every release has handlers for them.
	change(c change, newer bool) ([]*event, error)
	// webhook signs a delivery.
	webhook(e *event, at time.Time) *http.Request
	// state is what the application should come to hold of an account.
	state(account int) map[string]string
}

// event is one that a vendor has sent, and what the test has seen of it.
type event struct {
	id, about string
	account   int
	body      []byte
	// value is the BIRP record that it carries, or empty for a deletion.
	value string
	// listed is set if a catch-up finds it, so that it is due even if no delivery succeeds.
	listed bool
	// replaced is set if something newer, or a reconcile, may rightly make it stale.
	replaced bool
	// alone is set if no other event is about its record, and hasAfter if its effect is owed an After.
	alone, hasAfter bool
	// lock names what the receiver locks to apply it, which for Doorloom covers all of a property's nights.
	lock string

	emitted    time.Duration
	lost       bool
	deliveries []delivery
}

// delivery is an attempt that was answered with 200.
type delivery struct{ sent, answered time.Duration }

// api calls an account's fake in memory, as fake time requires.
type api struct {
	replica *replica
	account int
	fake    http.Handler
}

func (r *replica) httpClient(account int, fake http.Handler) *http.Client {
	return &http.Client{Transport: api{r, account, fake}}
}

func (a api) RoundTrip(request *http.Request) (*http.Response, error) {
	w, reply := a.replica.world, httptest.NewRecorder()
	switch {
	case !a.replica.link.awake():
		return nil, errRefused
	case w.meets(a.account, apiHangs):
		w.hang(request.Context(), a.account, apiHangs)
		return nil, errReset
	case w.meets(a.account, apiFails):
		reply.WriteHeader(http.StatusServiceUnavailable)
	case w.meets(a.account, apiAsksToWait):
		reply.Header().Set("Retry-After", "300")
		reply.WriteHeader(http.StatusTooManyRequests)
	default:
		a.fake.ServeHTTP(reply, request)
		sleep(request.Context(), w.plan.work) // The reply can grow stale on its way.
		a.replica.link.awake()
	}
	return reply.Result(), nil
}
