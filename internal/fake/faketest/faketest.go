// Package faketest is the plain HTTP client and webhook endpoint with which the
// fakes' own tests drive them. Only tests import it.
package faketest

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Start is the time at which the tests' clocks start.
var Start = time.Date(2026, time.October, 1, 9, 0, 0, 0, time.UTC)

// Client calls one fake. Each request has its own connection, so that net/http
// never resends one.
type Client struct {
	T      *testing.T
	URL    string
	APIKey string
}

// Response is a reply, read in full.
type Response struct {
	Status int
	Header http.Header
	Body   JSON
}

// Try sends a request. Headers are given as name, value, name, value.
func (c Client) Try(ctx context.Context, method, path, body string, headers ...string) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	request.Header.Set("Authorization", "Bearer "+c.APIKey)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return Response{Status: response.StatusCode, Header: response.Header, Body: data}, err
}

// Do is Try for a request that must get a whole reply.
func (c Client) Do(method, path, body string, headers ...string) Response {
	c.T.Helper()
	response, err := c.Try(c.T.Context(), method, path, body, headers...)
	require.NoError(c.T, err)
	return response
}

// JSON is a JSON value.
type JSON []byte

// At returns the value at a dotted path of names and indexes, or nil.
func (j JSON) At(path string) JSON {
	for step := range strings.SplitSeq(path, ".") {
		if i, err := strconv.Atoi(step); err == nil && i < len(j.Items()) {
			j = j.Items()[i]
			continue
		}
		var object map[string]json.RawMessage
		if json.Unmarshal(j, &object) != nil {
			return nil
		}
		j = JSON(object[step])
	}
	return j
}

// Text returns the value at path, without the quotes of a string.
func (j JSON) Text(path string) string { return string(bytes.Trim(j.At(path), `"`)) }

// Items returns the elements of an array.
func (j JSON) Items() []JSON {
	var raw []json.RawMessage
	if json.Unmarshal(j, &raw) != nil {
		return nil
	}
	items := make([]JSON, len(raw))
	for i, item := range raw {
		items[i] = JSON(item)
	}
	return items
}

// Each returns the text at path in each element of an array.
func (j JSON) Each(path string) []string {
	var texts []string
	for _, item := range j.Items() {
		texts = append(texts, item.Text(path))
	}
	return texts
}

// Signature returns the header that body must carry when signed at this time.
func Signature(secret string, at time.Time, body []byte) string {
	mac := hmac.New(sha256.New, []byte(secret))
	_, _ = fmt.Fprintf(mac, "%d.%s", at.Unix(), body)
	return fmt.Sprintf("t=%d,v1=%x", at.Unix(), mac.Sum(nil))
}

// Delivery is a webhook that an Endpoint received.
type Delivery struct {
	Header http.Header
	Body   JSON
}

// Endpoint is a loopback webhook endpoint.
type Endpoint struct {
	URL string

	mu         sync.Mutex
	deliveries []Delivery
}

// NewEndpoint starts an endpoint that answers with statuses in turn, then 200.
func NewEndpoint(t *testing.T, statuses ...int) *Endpoint {
	e := &Endpoint{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		e.mu.Lock()
		defer e.mu.Unlock()
		if n := len(e.deliveries); n < len(statuses) {
			w.WriteHeader(statuses[n])
		}
		e.deliveries = append(e.deliveries, Delivery{Header: r.Header, Body: body})
	}))
	t.Cleanup(server.Close)
	e.URL = server.URL
	return e
}

// Deliveries returns what the endpoint has received, oldest first.
func (e *Endpoint) Deliveries() []Delivery {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.deliveries)
}

// Each returns the text at path in the body of each delivery.
func (e *Endpoint) Each(path string) []string {
	var texts []string
	for _, delivery := range e.Deliveries() {
		texts = append(texts, delivery.Body.Text(path))
	}
	return texts
}
