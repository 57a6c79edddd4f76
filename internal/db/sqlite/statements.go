package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// statements caches what transactions run, since most cost more to parse than to run.
// Preparing takes a connection, so one that is new is prepared before the next transaction.
type statements struct {
	mu       sync.Mutex
	prepared map[string]*sql.Stmt
	wanted   []string
}

func (c *statements) get(query string) *sql.Stmt {
	c.mu.Lock()
	defer c.mu.Unlock()
	stmt, known := c.prepared[query]
	if !known {
		c.put(query, nil)
		c.wanted = append(c.wanted, query)
	}
	return stmt
}

func (c *statements) put(query string, stmt *sql.Stmt) {
	if c.prepared == nil {
		c.prepared = map[string]*sql.Stmt{}
	}
	c.prepared[query] = stmt
}

func (c *statements) prepareWanted(ctx context.Context, pool *sql.DB) {
	c.mu.Lock()
	wanted := c.wanted
	c.wanted = nil
	c.mu.Unlock()
	for _, query := range wanted {
		stmt, err := pool.PrepareContext(ctx, query) // It closes with the pool.
		c.mu.Lock()
		if err == nil {
			c.put(query, stmt)
		} else {
			delete(c.prepared, query)
		}
		c.mu.Unlock()
	}
}

// Bind passes lists as JSON. Inside a transaction nothing waits for long, so it drops
// the context, for which the driver would start a goroutine.
func (d *Dialect) Bind(s db.Session, query string, args []any) db.Statement {
	st := db.Statement{Ctx: s.Ctx, Text: query, Args: bindable(args)}
	tx, inTx := s.On.(*sql.Tx)
	if !inTx {
		return st
	}
	st.Ctx = context.WithoutCancel(s.Ctx)
	if s.Prepared[query] == nil {
		if stmt := d.statements.get(query); stmt != nil {
			s.Prepared[query] = tx.StmtContext(st.Ctx, stmt)
		}
	}
	st.Stmt = s.Prepared[query]
	return st
}

func bindable(args []any) []any {
	for i, arg := range args {
		switch arg := arg.(type) {
		case db.FromNow:
			args = slices.Clone(args)
			args[i] = Now() + time.Duration(arg).Microseconds()
		case []int64, []string:
			list, _ := json.Marshal(arg)
			if string(list) == "null" { // json_each would give it as one row.
				list = []byte("[]")
			}
			args = slices.Clone(args)
			args[i] = string(list)
		}
	}
	return args
}
