package inbox

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/wire"
)

const (
	// A body up to smallBody costs about what its connection does, and is not counted.
	smallBody = 16 << 10
	// maxBodyBytes bounds the larger bodies that are held at once.
	maxBodyBytes = 32 << 20
	// bodyTimeout bounds the time that a sender may take over its body.
	bodyTimeout = 30 * time.Second
)

var errOverloaded = errors.New("too many deliveries in flight")

// Handler returns the webhook endpoint of whichever account has that name when
// a request comes.
func (in *Inbox) Handler(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, err := in.receive(name, w, r)
		switch status {
		case http.StatusOK:
			w.WriteHeader(status)
			return
		case http.StatusMethodNotAllowed:
			w.Header().Set("Allow", http.MethodPost)
		case http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "5")
		}
		http.Error(w, err.Error(), status)
	})
}

// receive's error is shown to the sender, who may be anyone.
func (in *Inbox) receive(name string, w http.ResponseWriter, r *http.Request) (int, error) {
	if r.Method != http.MethodPost {
		return http.StatusMethodNotAllowed, errors.New("webhooks are POSTed")
	}
	a, err := in.Account(name)
	if err != nil {
		return http.StatusNotFound, errors.New("no such account")
	}
	meter := meteredBody{total: &in.bodyBytes}
	defer meter.release()
	body, err := meter.readAll(w, r)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d bytes", wire.MaxEventSize)
	case errors.Is(err, errOverloaded):
		return http.StatusServiceUnavailable, err
	case err != nil:
		return http.StatusBadRequest, errors.New("the body did not arrive whole")
	}
	source := a.Source()
	if err := source.Verify(r.Header, body); err != nil {
		n := a.signatureFailures.Add(1)
		a.signatureLog.Do(func() { a.Log.Warn("webhook signature refused", "error", err, "failures", n) })
		return http.StatusUnauthorized, errors.New("bad signature")
	}
	id, err := source.Identify(r.Header, body)
	if err != nil {
		a.Log.Warn("signed webhook refused", "error", err)
		return http.StatusBadRequest, err
	}
	if id.Ignore {
		return http.StatusOK, nil
	}
	if err := a.accept(id, body); errors.Is(err, errOverloaded) {
		return http.StatusServiceUnavailable, err
	} else if err != nil {
		return http.StatusServiceUnavailable, errors.New("the event could not be stored")
	}
	return http.StatusOK, nil
}

// meteredBody counts a large body's bytes as they arrive, so that a sender who
// promises much and sends little uses up nothing.
type meteredBody struct {
	body          io.Reader
	total         *atomic.Int64
	read, counted int64
}

func (m *meteredBody) readAll(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > wire.MaxEventSize {
		return nil, &http.MaxBytesError{Limit: wire.MaxEventSize}
	}
	if r.Body == nil {
		return []byte{}, nil
	}
	// The server's own ReadTimeout stands, if it has one.
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.ReadTimeout <= 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	m.body = http.MaxBytesReader(w, r.Body, wire.MaxEventSize)
	return io.ReadAll(m)
}

// Read implements [io.Reader].
func (m *meteredBody) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	if m.read += int64(n); m.read > smallBody {
		if m.counted += int64(n); m.total.Add(int64(n)) > maxBodyBytes {
			return n, errOverloaded
		}
	}
	return n, err
}

func (m *meteredBody) release() {
	if m.counted > 0 {
		m.total.Add(-m.counted)
	}
}
