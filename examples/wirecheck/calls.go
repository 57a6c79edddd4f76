package main

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/doorloom"
)

const (
	needsWrite = "only a write would show it"
	noSample   = "no call gave a sample"
)

// The three clients share their RetryPolicy and Error types.
var retry = doorloom.RetryPolicy{MaxAttempts: 2, AttemptTimeout: 10 * time.Second, Timeout: 20 * time.Second}

type callError = doorloom.Error

// readOnly refuses every request but a GET.
type readOnly struct{ next http.RoundTripper }

func (t readOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return t.next.RoundTrip(r)
	}
	if r.Body != nil {
		_ = r.Body.Close()
	}
	return nil, errors.New("wirecheck sends only GET requests")
}

// whyNoCall is the reason to give for an assumption that no call has judged.
func (v *vendor) whyNoCall() string {
	if v.apiKey == "" {
		return v.prefix + "API_KEY is not set"
	}
	return noSample
}

// usable reports whether a client could be made. The SDK's error quotes no setting.
func (v *vendor) usable(err error) bool {
	if err != nil {
		v.problems = append(v.problems, err.Error())
	}
	return err == nil
}

// answered returns the status that a call ended with, or 200 if it did not
// fail. An outage shows nothing of an assumption, and is noted as a problem.
func (v *vendor) answered(call string, err error) (status int, ok bool) {
	failure, failed := errors.AsType[*callError](err)
	switch {
	case !failed, errors.Is(err, doorloom.ErrUnexpectedReply):
		return http.StatusOK, true
	case failure.Status < 300:
		v.problems = append(v.problems, call+" got no whole reply: check the network and "+v.prefix+"BASE_URL")
	case failure.Status >= 500, failure.Status == http.StatusTooManyRequests, failure.Status == http.StatusRequestTimeout:
		v.problems = append(v.problems, describe(call, failure.Status))
	default:
		return failure.Status, true
	}
	return 0, false
}

// describe names a call, with its status unless that is a success.
func describe(call string, status int) string {
	if status == http.StatusOK {
		return call
	}
	return fmt.Sprint(call, " answered ", status)
}

// first returns the first item of a list, or the zero value if it has none.
func first[T any](list iter.Seq2[T, error]) (item T, err error) {
	for item, err = range list {
		break
	}
	return item, err
}

func (v *vendor) assumeBearer() *assumption {
	return v.assume("the key is taken as a bearer token", "Wire.Authorize, if "+v.prefix+"API_KEY is right", v.whyNoCall())
}

func (v *vendor) assumeIdleRateLimit() {
	v.assume("a 429 did no work", "Wire.RateLimitMayWork", needsWrite)
}
