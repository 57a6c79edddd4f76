package fake

import (
	"maps"
	"net/http"
	"strconv"
	"time"
)

// Reply is a complete response. It is a value, so that it can be stored under
// an idempotency key, delayed or cut.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// JSON returns a reply with v as its body.
func JSON[T any](status int, v T) Reply {
	return Reply{Status: status, Body: Encode(v)}
}

// Data returns a reply with v under "data".
func Data[T any](status int, v T) Reply {
	return JSON(status, map[string]T{"data": v})
}

// NestedFailure returns a reply of the form {"error": {"code", "message"}}.
func NestedFailure(status int, code, message string) Reply {
	return JSON(status, map[string]map[string]string{"error": {"code": code, "message": message}})
}

// WithHeader returns a copy of r with a header set.
func (r Reply) WithHeader(name, value string) Reply {
	header := http.Header{}
	maps.Copy(header, r.Header)
	header.Set(name, value)
	r.Header = header
	return r
}

// WithRetryAfter returns a copy of r that asks for a wait of d, rounded up to
// whole seconds, or r itself if d is not positive.
func (r Reply) WithRetryAfter(d time.Duration) Reply {
	if d <= 0 {
		return r
	}
	return r.WithHeader("Retry-After", strconv.FormatInt(int64((d-1)/time.Second)+1, 10))
}

// write announces the whole body and sends its first n bytes.
func (r Reply) write(w http.ResponseWriter, n int) {
	if len(r.Body) > 0 {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(r.Body)))
	}
	maps.Copy(w.Header(), r.Header.Clone())
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body[:n]) // A client that has left needs no reply.
}
