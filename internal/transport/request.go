package transport

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// Request is one operation.
type Request struct {
	Method string
	// Path is escaped, starts with a slash, and may end in a query.
	Path string
	// Route is Path with placeholders for its ids, such as "/bookings/{id}", and no
	// query. It is empty where the caller chose the path.
	Route  string
	Header http.Header
	Body   []byte
	// Keyed sends an idempotency key, which makes the request safe to repeat.
	Keyed bool
	// Repeatable marks a write that is safe to repeat without a key.
	Repeatable bool
	// Decode reads the body of a success. Nil takes any JSON, or no body.
	Decode func(body []byte) error
	// SettingHints names, by status, the setting whose assumption that status may disprove.
	SettingHints map[int]string
	// Invalid, if set, fails the call before anything is sent.
	Invalid error
}

// Check returns the error, matching [kit.ErrInvalidRequest], with which any
// client would refuse to send r, or nil.
func (r Request) Check() error {
	_, err := r.resolve(&url.URL{})
	if err != nil {
		return fmt.Errorf("%w: %w", kit.ErrInvalidRequest, err)
	}
	return nil
}

// WithID returns r with id in the place of its Route's {id}. An error calls the id what.
func (r Request) WithID(what, id string) Request {
	segment, err := Segment(what, id)
	r.Path = strings.Replace(r.Route, "{id}", segment, 1)
	r.Invalid = cmp.Or(err, r.Invalid)
	return r
}

// Raw returns the Request behind a vendor's Do method.
func Raw(method, path string, body, into any) Request {
	req := Request{Method: strings.ToUpper(method), Path: path}
	switch req.Method {
	case http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
	default:
		req.Invalid = errors.New("the method is not GET, POST, PUT, PATCH or DELETE")
		return req
	}
	if _, isBytes := body.([]byte); isBytes {
		req.Invalid = errors.New("a []byte body would be sent as base64: give a json.RawMessage")
	} else if body != nil {
		req.Body, req.Invalid = json.Marshal(body)
	}
	if into == nil {
		return req
	}
	if target := reflect.ValueOf(into); target.Kind() != reflect.Pointer || target.IsNil() {
		req.Invalid = fmt.Errorf("cannot decode into %T: give a non-nil pointer", into)
	}
	req.Decode = func(reply []byte) error {
		if wire.IsAbsent(wire.Trim(reply)) {
			return errors.New("the body is empty or null")
		}
		return wire.DecodeCallers(reply, into)
	}
	return req
}

// Segment escapes an id so that it stays one path segment.
func Segment(what, id string) (string, error) {
	if id == "." || id == ".." {
		return "", fmt.Errorf("%s may not be %q", what, id)
	}
	if err := wire.CheckID(what, id); err != nil {
		return "", err
	}
	return url.PathEscape(id), nil
}

// resolve joins a request's path to the base URL. It refuses the segments with
// which an empty or hostile id would reach another endpoint.
func (r Request) resolve(base *url.URL) (*url.URL, error) {
	if r.Invalid != nil {
		return nil, r.Invalid
	}
	path, query, _ := strings.Cut(r.Path, "?")
	if !strings.HasPrefix(path, "/") || strings.Contains(r.Path, "#") {
		return nil, errors.New("the path must start with / and hold no #")
	}
	u := *base
	var plain, escaped strings.Builder
	for segment := range strings.SplitSeq(path[1:], "/") {
		text, err := url.PathUnescape(segment)
		if err != nil || text == "" || text == "." || text == ".." {
			return nil, errors.New("the path has an empty, dot or badly escaped segment")
		}
		plain.WriteString("/" + text)
		escaped.WriteString("/" + url.PathEscape(text))
	}
	u.Path, u.RawPath = u.Path+plain.String(), u.EscapedPath()+escaped.String()
	if query != "" {
		values, err := url.ParseQuery(query)
		if err != nil {
			return nil, errors.New("the query is badly escaped")
		}
		u.RawQuery = values.Encode()
	}
	return &u, nil
}
