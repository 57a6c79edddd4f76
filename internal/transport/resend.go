package transport

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
)

// net/http resends some requests by itself, unseen by the retry policy. Over HTTP/2
// that includes a POST that the server has read whole. A write is kept from it in three
// ways: its body cannot be rewound; if it has none, its idempotency header is hidden
// from HTTP/1, and its context ends before HTTP/2 can send it a second time.

var errResendStopped = errors.New("the connection or stream failed after the request was sent")

// sendWatch follows one attempt through net/http.
type sendWatch struct {
	trace httptrace.ClientTrace
	// asked and got are of a connection.
	asked, got atomic.Bool
	sends      atomic.Int32
}

// watch returns the context of the attempt. It calls stop, if that is not nil,
// when net/http is about to send the request again.
func (w *sendWatch) watch(ctx context.Context, stop context.CancelCauseFunc) context.Context {
	w.trace.GetConn = func(string) { w.asked.Store(true) }
	w.trace.WroteHeaders = func() { w.sends.Add(1) }
	w.trace.GotConn = func(httptrace.GotConnInfo) {
		w.got.Store(true)
		if stop != nil && w.sends.Load() > 0 {
			stop(errResendStopped)
		}
	}
	return httptrace.WithClientTrace(ctx, &w.trace)
}

// undelivered reports whether an attempt that failed with err provably did no work.
// A transport that reports nothing may have sent anything.
func (w *sendWatch) undelivered(err error) bool {
	return (w.asked.Load() && !w.got.Load()) || (w.sends.Load() <= 1 && declined(err))
}

// declined reports that an HTTP/2 server promised not to process the request, as
// one does whenever it retires a connection. net/http gives only the text of that.
func declined(err error) bool {
	_, cause, found := strings.Cut(err.Error(), "http2: Transport: cannot retry err [")
	return found && (strings.Contains(cause, "graceful shutdown GOAWAY") || strings.Contains(cause, "REFUSED_STREAM"))
}

// hideKeys returns header with its idempotency headers in lower case. That is the
// same to a server, but net/http no longer takes the request for safe to resend.
func hideKeys(header http.Header) http.Header {
	header = header.Clone()
	for _, name := range keyHeaders {
		if values := header[name]; values != nil {
			header[strings.ToLower(name)] = values
			delete(header, name)
		}
	}
	return header
}
