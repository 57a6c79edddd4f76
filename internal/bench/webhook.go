package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// senders is the number that deliver at once, unless a row says otherwise.
const senders = 64

var hookURL = &url.URL{Path: "/hook"}

// to calls a webhook endpoint directly, with no network between.
func (d delivery) to(ctx context.Context, hook http.Handler) error {
	request := http.Request{
		Method: http.MethodPost, URL: hookURL, Header: d.header,
		Body: io.NopCloser(bytes.NewReader(d.body)), ContentLength: int64(len(d.body)),
	}
	reply := answer{header: http.Header{}, status: http.StatusOK}
	hook.ServeHTTP(&reply, request.WithContext(ctx))
	return wantOK(reply.status, reply.Bytes())
}

// answer is the least [http.ResponseWriter].
type answer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

func wantOK(status int, body []byte) error {
	if status != http.StatusOK {
		return fmt.Errorf("status %d: %s", status, body)
	}
	return nil
}

// peerHook is a peer's webhook endpoint. It caps the body and checks it with
// oncekit's verifier, so that this work is the same on both sides.
func peerHook(store func(ctx context.Context, body []byte) error) (http.Handler, error) {
	verify, err := newVerifier()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 4<<20))
		if err == nil {
			err = verify(r.Header, body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if err := store(r.Context(), body); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}), err
}
