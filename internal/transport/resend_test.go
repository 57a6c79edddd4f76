package transport_test

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
)

// The parts of HTTP/2 that the tests speak, from RFC 9113.
const (
	frameData, frameHeaders, frameReset, frameSettings, frameGoAway = 0, 1, 3, 4, 7
	flagEndStream, flagAck, flagEndHeaders                          = 1, 1, 4
	codeProtocolError, codeRefusedStream                            = 1, 7
	status200                                                       = 0x88
)

func frame(kind, flags byte, stream uint32, payload ...byte) []byte {
	head := []byte{0, 0, byte(len(payload)), kind, flags} //nolint:gosec // The payloads are short.
	return append(binary.BigEndian.AppendUint32(head, stream), payload...)
}

func reset(code byte) func(stream uint32) []byte {
	return func(stream uint32) []byte { return frame(frameReset, 0, stream, 0, 0, 0, code) }
}

// goAway says that no stream was or will be processed.
func goAway(uint32) []byte { return frame(frameGoAway, 0, 0, make([]byte, 8)...) }

// overHTTP2 points r at a server that answers its first whole request with
// first, and any other with 200. It returns the count of whole requests.
func (r *rig) overHTTP2(first func(stream uint32) []byte) *atomic.Int32 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	var requests atomic.Int32
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		in, head := bufio.NewReader(conn), make([]byte, 9)
		_, _ = in.Discard(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))
		_, _ = conn.Write(frame(frameSettings, 0, 0))
		for {
			if _, err := io.ReadFull(in, head); err != nil {
				return
			}
			_, _ = in.Discard(int(binary.BigEndian.Uint32(head) >> 8))
			kind, flags, stream := head[3], head[4], binary.BigEndian.Uint32(head[5:])
			switch {
			case kind == frameSettings && flags&flagAck == 0:
				_, _ = conn.Write(frame(frameSettings, flagAck, 0))
			case kind != frameData && kind != frameHeaders, flags&flagEndStream == 0:
			case requests.Add(1) == 1:
				_, _ = conn.Write(first(stream))
			default:
				_, _ = conn.Write(frame(frameHeaders, flagEndHeaders|flagEndStream, stream, status200))
			}
		}
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer func() { _ = conn.Close() }()
			running.Go(func() { serve(conn) })
		}
	})
	r.t.Cleanup(func() {
		assert.NoError(r.t, listener.Close())
		running.Wait()
	})
	network := &http.Transport{Protocols: new(http.Protocols)}
	network.Protocols.SetUnencryptedHTTP2(true)
	r.URL = "http://" + listener.Addr().String()
	r.cfg.BaseURL, r.cfg.HTTPClient = r.URL, &http.Client{Transport: network}
	return &requests
}

var withAndWithoutBody = map[string]any{"a body": note, "no body": nil}

func TestUnkeyedWriteIsNotResentAfterAnHTTP2Reset(t *testing.T) {
	for name, body := range withAndWithoutBody {
		for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			r := setup(t, created)
			requests := r.overHTTP2(reset(codeProtocolError))
			err := r.birp().Do(t.Context(), method, "/orders", body, nil)
			assertOutcome(t, kit.ErrOutcomeUnknown, err)
			assert.EqualValues(t, 1, requests.Load(), "%s with %s", method, name)
			assert.Equal(t, 1, apiError(t, err).Attempts)
		}
	}
}

func TestKeyedWriteIsResentAfterAnHTTP2ResetOnlyByItsOwnRetry(t *testing.T) {
	for name, body := range withAndWithoutBody {
		r := setup(t, created)
		requests := r.overHTTP2(reset(codeProtocolError))
		require.NoError(t, r.doolae().Do(t.Context(), "POST", "/v1/things", body, nil))
		assert.EqualValues(t, 2, requests.Load(), name)
		assert.Len(t, r.clock.waits, 1, name)
	}
}

func TestUnkeyedWriteThatHTTP2DeclinedIsRetried(t *testing.T) {
	for name, decline := range map[string]func(uint32) []byte{"refused stream": reset(codeRefusedStream), "shutdown": goAway} {
		r := setup(t, created)
		requests := r.overHTTP2(decline)
		require.NoError(t, r.plainWrite(), name)
		assert.EqualValues(t, 2, requests.Load(), name)
	}
}

// net/http takes a request with an idempotency header for safe to resend on a reused connection.
func TestWriteIsNotSilentlyResentOverHTTP1(t *testing.T) {
	for name, body := range withAndWithoutBody {
		for _, header := range []string{"Idempotency-Key", "X-Idempotency-Key", "X-Other"} {
			r := setup(t, created, stub.Drop, created)
			require.NoError(t, r.read())
			assertOutcome(t, kit.ErrOutcomeUnknown, r.birp().Do(t.Context(), "POST", "/orders", body, nil, birp.WithHeader(header, "k")))
			require.Len(t, r.Requests(), 2, "%s and %s", header, name)
			assert.Equal(t, "k", r.Requests()[1].Header.Get(header))
		}
		r := setup(t, created, stub.Drop, created)
		require.NoError(t, r.read())
		err := r.doolae().Do(t.Context(), "DELETE", "/v1/things", body, nil, doolae.WithKey("k"), transport.WithSingleAttempt(nil))
		assertOutcome(t, kit.ErrOutcomeUnknown, err)
		require.Len(t, r.Requests(), 2, name)
		assert.Equal(t, "k", r.Requests()[1].Header.Get("Idempotency-Key"))
	}
}

func TestHeaderThatChangesHowAMessageTravelsIsRefused(t *testing.T) {
	r := setup(t, created)
	for _, name := range []string{
		"Accept-Encoding", "accept-encoding", "Content-Encoding", "Content-Length", "Transfer-Encoding", "TE",
		"Trailer", "Range", "Expect", "Connection", "Keep-Alive", "Proxy-Connection", "Upgrade", "Host",
	} {
		err := r.keyedWrite(doolae.WithHeader(name, "gzip"))
		require.ErrorIs(t, err, kit.ErrInvalidRequest, name)
		assertOutcome(t, kit.ErrNoWork, err)
	}
	assert.Empty(t, r.Requests())
}
