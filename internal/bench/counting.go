package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync/atomic"
)

// counted opens another pool on d, which adds to queries each statement,
// preparation, ping, begin, commit and rollback that it gives the driver.
func (d *database) counted(queries *atomic.Int64) *sql.DB {
	db := sql.OpenDB(countingConnector{d.Driver(), d.source, queries})
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	d.onClose(db.Close)
	return db
}

type countingConnector struct {
	driver  driver.Driver
	source  string
	queries *atomic.Int64
}

func (c countingConnector) Driver() driver.Driver { return c.driver }

func (c countingConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.source)
	if err != nil {
		return nil, err
	}
	return countingConn{conn.(fullConn), c.queries}, nil
}

// fullConn is what the connections of both drivers offer.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
}

type countingConn struct {
	fullConn
	queries *atomic.Int64
}

// CheckNamedValue lets pgx take slices as arguments.
func (c countingConn) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := c.fullConn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

func (c countingConn) Ping(ctx context.Context) error {
	c.queries.Add(1)
	return c.fullConn.Ping(ctx)
}

func (c countingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	c.queries.Add(1)
	return c.fullConn.ExecContext(ctx, query, args)
}

func (c countingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	c.queries.Add(1)
	return c.fullConn.QueryContext(ctx, query, args)
}

func (c countingConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	c.queries.Add(2) // Its commit or rollback is counted with it.
	return c.fullConn.BeginTx(ctx, opts)
}

func (c countingConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	c.queries.Add(1)
	stmt, err := c.fullConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return countingStmt{stmt.(fullStmt), c.queries}, nil
}

type fullStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

type countingStmt struct {
	fullStmt
	queries *atomic.Int64
}

func (s countingStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	s.queries.Add(1)
	return s.fullStmt.ExecContext(ctx, args)
}

func (s countingStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	s.queries.Add(1)
	return s.fullStmt.QueryContext(ctx, args)
}
