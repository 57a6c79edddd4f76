package fake

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// listener serves a handler on a loopback port. It stands in for
// httptest.Server, whose orderly close leaves each port in TIME_WAIT: a
// simulation that starts thousands of servers a second would run out of them.
type listener struct {
	url     string
	socket  net.Listener
	serving sync.WaitGroup // the accept loop
	open    sync.WaitGroup // the connections

	mu    sync.Mutex
	conns map[net.Conn]struct{}
}

func listen(ctx context.Context, handler http.Handler) *listener {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		panic("fake: no loopback port: " + err.Error())
	}
	l := &listener{url: "http://" + socket.Addr().String(), socket: socket, conns: map[net.Conn]struct{}{}}
	server := &http.Server{
		Handler:           handler,
		ConnState:         l.track,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: time.Minute,
	}
	l.serving.Go(func() { _ = server.Serve(socket) }) // Serve ends when the socket closes.
	return l
}

func (l *listener) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch state {
	case http.StateNew:
		l.conns[conn] = struct{}{}
		l.open.Add(1)
	case http.StateClosed, http.StateHijacked:
		delete(l.conns, conn)
		l.open.Done()
	case http.StateActive, http.StateIdle:
	}
}

func (l *listener) close() {
	_ = l.socket.Close()
	l.serving.Wait()
	l.mu.Lock()
	for conn := range l.conns {
		reset(conn)
	}
	l.mu.Unlock()
	l.open.Wait()
}

// reset closes conn without leaving it in TIME_WAIT.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
