package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"time"
)

// probeTimeout ends the wait for a second connection, which a small pool may not have.
const probeTimeout = 2 * time.Second

// probePooler looks for a pooler in transaction mode. It reports direct only if it has seen
// that a connection keeps its session on the server. Its only error is one that shows that
// the driver's cache of prepared statements does not survive a change of session.
func probePooler(ctx context.Context, pool *sql.DB) (direct bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	direct, err = keepsSession(ctx, pool, `SELECT pg_backend_pid() -- `+rand.Text())
	if lostStatement(err) {
		return false, err
	}
	return direct, nil
}

func lostStatement(err error) bool {
	state := sqlState(err)
	return state == duplicateStatement || state == noSuchStatement
}

// keepsSession asks one connection for its session three times. A pooler that rotates its
// sessions changes the second answer. One that reuses the latest changes the third, which
// is asked while another connection holds a session.
func keepsSession(ctx context.Context, pool *sql.DB, query string) (bool, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close() }()
	first, err := sessionOf(ctx, conn, query)
	if err != nil {
		return false, err
	}
	second, err := sessionOf(ctx, conn, query)
	if err != nil || pool.Stats().MaxOpenConnections == 1 {
		return false, err
	}
	other, err := pool.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = other.Rollback() }()
	if err := other.QueryRowContext(ctx, query).Scan(new(int64)); err != nil {
		return false, err
	}
	third, err := sessionOf(ctx, conn, query)
	return err == nil && first == second && second == third, err
}

func sessionOf(ctx context.Context, conn *sql.Conn, query string) (pid int64, err error) {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	err = tx.QueryRowContext(ctx, query).Scan(&pid)
	return pid, err
}
