package fake

import (
	"crypto/sha256"
	"net/http"
	"net/url"
	"strings"

	"github.com/oncekit/oncekit/kit/kittest"
)

// Call is an authenticated request, as a vendor's handler sees it.
type Call struct {
	kittest.Request
	// APIKey is the bearer key that the request carried.
	APIKey string
	// Fault is the fault chosen for the request, if any.
	Fault kittest.Fault
	// Params holds the unescaped segments that stood for the wildcards of the
	// last pattern that matched.
	Params []string
}

// Match reports whether the call has this method and path. A "*" in pattern
// stands for one segment that is not empty. Unlike http.ServeMux it costs
// nothing to set up, and never redirects.
func (c *Call) Match(method, pattern string) bool {
	if c.Method != method || strings.Count(c.Path, "/") != strings.Count(pattern, "/") {
		return false
	}
	var params []string
	segments := strings.Split(c.Path, "/")
	for i, want := range strings.Split(pattern, "/") {
		got, err := url.PathUnescape(segments[i])
		switch {
		case err != nil:
			return false
		case want == "*" && got != "":
			params = append(params, got)
		case want != got:
			return false
		}
	}
	c.Params = params
	return true
}

// Fingerprint is equal for two calls only if their method, path, query and
// body bytes are.
func (c *Call) Fingerprint() [sha256.Size]byte {
	return sha256.Sum256(append([]byte(c.Method+" "+c.Path+"?"+c.Query.Encode()+"\n"), c.Body...))
}

// FailureFunc builds a refusal in one vendor's format.
type FailureFunc func(status int, code, message string) Reply

// NotFound is the refusal of an unknown path or id.
func (f FailureFunc) NotFound() Reply {
	return f(http.StatusNotFound, "not_found", "nothing is at this path")
}

// RateLimited is the 429 that fault asks for.
func (f FailureFunc) RateLimited(fault kittest.Fault) Reply {
	return f(http.StatusTooManyRequests, "rate_limited", "too many requests").WithRetryAfter(fault.RetryAfter)
}
