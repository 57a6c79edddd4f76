package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
)

// network stands between a pool and PostgreSQL.
type network struct {
	w      *world
	server atomic.Pointer[string]
	// dialTime is how long a new connection takes.
	dialTime time.Duration

	mu    sync.Mutex
	links []*link
}

// link is a connection that can go silent: what is written is then lost, and so is its closing.
type link struct {
	net.Conn
	silent atomic.Bool
}

func (l *link) Write(p []byte) (int, error) {
	if l.silent.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

func (l *link) Read(p []byte) (int, error) {
	for {
		n, err := l.Conn.Read(p)
		if err != nil || !l.silent.Load() {
			return n, err
		}
	}
}

func (l *link) Close() error {
	if l.silent.Load() {
		return l.SetDeadline(time.Now())
	}
	return l.Conn.Close()
}

func (w *world) networkedPool() (*sql.DB, *network) {
	n := &network{w: w}
	cfg := n.leadTo(w.d)
	cfg.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		time.Sleep(n.dialTime)
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", *n.server.Load())
		if err != nil {
			return nil, err
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		n.links = append(n.links, &link{Conn: conn})
		return n.links[len(n.links)-1], nil
	}
	pool := stdlib.OpenDB(*cfg)
	w.t.Cleanup(func() {
		require.NoError(w.t, pool.Close())
		n.cut()
	})
	return pool, n
}

// leadTo sends new connections to d's server.
func (n *network) leadTo(d testdb.Database) *pgx.ConnConfig {
	cfg, err := pgx.ParseConfig(d.Source)
	require.NoError(n.w.t, err)
	n.server.Store(new(net.JoinHostPort(cfg.Host, fmt.Sprint(cfg.Port))))
	return cfg
}

// cut closes the connections that are open, and silence makes them go silent. New ones work.
func (n *network) cut()     { n.each(func(l *link) { _ = l.Conn.Close() }) }
func (n *network) silence() { n.each(func(l *link) { l.silent.Store(true) }) }

func (n *network) each(do func(*link)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		do(l)
	}
}
