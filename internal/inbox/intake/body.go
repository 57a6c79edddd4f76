package intake

import (
	"errors"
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
	m.read += int64(n)
	if m.read > smallBody {
		m.counted += int64(n)
		if m.total.Add(int64(n)) > maxBodyBytes {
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
