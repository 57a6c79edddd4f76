package operations

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
)

// innerConn is what both real drivers' connections are.
type innerConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
}

// conn is a connection of a link. It reads rows at once, so it can be cut between any two calls.
type conn struct {
	link *link
	// The link's mutex guards silent and severed.
	silent, severed bool
	// givenUp is set once the replica knows that the connection is of no more use.
	givenUp, inTx bool

	mu sync.Mutex
	// inner is nil once it is closed.
	inner innerConn
	// prepared has SQLite's statements, which cost more to parse than to run.
	prepared map[string]innerStatement
}

type innerStatement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// prepare needs the lock. pgx has a cache of its own.
func (c *conn) prepare(query string) (innerStatement, error) {
	if c.link.db.IsPostgres() {
		return statement{conn: c.inner, query: query}, nil
	}
	if c.prepared[query] == nil {
		stmt, err := c.inner.Prepare(asProcess(query, c.link.name))
		if err != nil {
			return nil, err
		}
		c.prepared[query] = stmt.(innerStatement)
	}
	return c.prepared[query], nil
}

// asProcess gives each replica its own name for an SQLite file, so that they compete for its
// lock as processes do, and do not take turns as the pools of one process do.
func asProcess(query, replica string) string {
	return strings.Replace(query, `SELECT file FROM pragma_database_list`, `SELECT file || '`+replica+`' FROM pragma_database_list`, 1)
}

// cut closes the connection at the database, which rolls its transaction back.
func (c *conn) cut() {
	c.mu.Lock()
	if c.inner != nil {
		for _, stmt := range c.prepared {
			_ = stmt.Close()
		}
		_ = c.inner.Close()
		c.inner = nil
	}
	c.mu.Unlock()
	c.link.update(func() {
		c.severed = true
		delete(c.link.conns, c)
	})
}

func (c *conn) isSilent() bool { return !c.severed && (c.silent || c.link.partitioned > 0) }

// pass is one step.
func (c *conn) pass(ctx context.Context) error {
	c.link.step(c)
	if c.link.db.IsPostgres() || !c.inTx {
		c.link.awake()
	}
	severed := false
	err := c.link.await(ctx, func() bool {
		severed = c.severed
		return c.isSilent()
	})
	if err == nil && severed {
		err = errReset
	}
	c.givenUp = err != nil
	return err
}

// call runs do between two steps, so that either the request or its reply can be lost.
func (c *conn) call(ctx context.Context, do func() error) error {
	if c.givenUp {
		return driver.ErrBadConn
	}
	if err := c.pass(ctx); err != nil {
		return err
	}
	err := c.unlessCut(errReset, do)
	if lost := c.pass(ctx); lost != nil {
		return lost
	}
	return err
}

func (c *conn) unlessCut(otherwise error, do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inner == nil {
		return otherwise
	}
	return do()
}

// Close goes unheard on a silent connection, whose locks are then the server's to end.
func (c *conn) Close() error {
	c.link.mu.Lock()
	silent := c.isSilent()
	c.link.mu.Unlock()
	if !silent {
		c.cut()
	}
	return nil
}

func (c *conn) IsValid() bool { return !c.givenUp }

func (c *conn) ResetSession(ctx context.Context) error {
	return c.unlessCut(driver.ErrBadConn, func() error { return c.inner.ResetSession(ctx) })
}

func (c *conn) CheckNamedValue(*driver.NamedValue) error {
	if c.link.db.IsPostgres() { // pgx takes any value.
		return nil
	}
	return driver.ErrSkip
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	err = c.call(ctx, func() error {
		stmt, err := c.prepare(query)
		if err == nil {
			result, err = stmt.ExecContext(ctx, args)
		}
		return err
	})
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	all := &rows{}
	return all, c.call(ctx, func() error {
		stmt, err := c.prepare(query)
		if err != nil {
			return err
		}
		found, err := stmt.QueryContext(ctx, args)
		if err != nil {
			return err
		}
		return errors.Join(all.readFrom(found), found.Close())
	})
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	t := &transaction{conn: c, ctx: ctx}
	return t, c.call(ctx, func() (err error) {
		t.inner, err = c.inner.BeginTx(ctx, options)
		c.inTx = err == nil
		return err
	})
}

func (c *conn) Begin() (driver.Tx, error) { return nil, errors.ErrUnsupported }

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return statement{conn: c, query: query}, nil
}

type transaction struct {
	conn  *conn
	ctx   context.Context
	inner driver.Tx
}

func (t *transaction) Commit() error   { return t.end(t.inner.Commit) }
func (t *transaction) Rollback() error { return t.end(t.inner.Rollback) }

func (t *transaction) end(how func() error) error {
	defer func() { t.conn.inTx = false }()
	return t.conn.call(t.ctx, how)
}

// statement is only its text.
type statement struct {
	driver.Stmt // for the methods without a context, which database/sql does not call
	conn        innerConn
	query       string
}

func (statement) Close() error  { return nil }
func (statement) NumInput() int { return -1 }

func (s statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

type rows struct {
	columns []string
	left    [][]driver.Value
}

func (r *rows) readFrom(found driver.Rows) error {
	r.columns = found.Columns()
	for {
		row := make([]driver.Value, len(r.columns))
		err := found.Next(row)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for i, value := range row {
			if data, ok := value.([]byte); ok {
				row[i] = slices.Clone(data)
			}
		}
		r.left = append(r.left, row)
	}
}

func (r *rows) Columns() []string { return r.columns }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(into []driver.Value) error {
	if len(r.left) == 0 {
		return io.EOF
	}
	copy(into, r.left[0])
	r.left = r.left[1:]
	return nil
}
