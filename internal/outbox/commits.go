package outbox

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/kit"
)

const (
	// commitTick is the time between looks at the transactions that have queued. A look costs no query.
	commitTick = 2 * time.Millisecond
	// commitWait is how long a commit is looked for once it has been asked for.
	commitWait = 200 * time.Millisecond
	// blindWait and blindInterval are for a pgx.Tx, which cannot be asked whether it has ended.
	blindWait, blindInterval = time.Second, 12 * time.Millisecond
)

// commits tells Run when the transactions that queued in this process may have committed, so
// that it sends at once and yet seldom polls. A commit that it misses waits for the next poll.
type commits struct {
	queued chan struct{}

	mu sync.Mutex
	// open has the transactions that have not ended. It is nil unless Run is running.
	open map[queuer]bool
	// soon has the accounts whose writes may appear at any moment.
	soon map[*account]*expectation
}

type queuer struct {
	tx      *sql.Tx
	account *account
}

type expectation struct {
	since, until, next time.Time
}

// expect notes that tx has queued a write.
func (c *commits) expect(tx kit.Tx, a *account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		return
	}
	if plain, ok := tx.(*sql.Tx); ok {
		c.open[queuer{plain, a}] = true
	} else {
		c.lookSoon(a, blindWait)
	}
	signal(c.queued)
}

func (c *commits) lookSoon(a *account, wait time.Duration) {
	now := time.Now()
	e := &expectation{since: now, until: now.Add(wait)}
	if before := c.soon[a]; before != nil && before.until.After(e.until) {
		e.until = before.until
	}
	c.soon[a] = e
}

// begin starts noting transactions, and returns the function that stops that.
func (c *commits) begin() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open, c.soon = map[queuer]bool{}, map[*account]*expectation{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.open, c.soon = nil, nil
	}
}

// watch sends the accounts that are worth a look, until ctx ends.
func (c *commits) watch(ctx context.Context, look chan<- served) {
	for wake, tick := c.queued, (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-tick:
		}
		due, waiting := c.take(time.Now())
		wake, tick = c.queued, nil
		if waiting {
			wake, tick = nil, time.After(commitTick)
		}
		if len(due) > 0 {
			select {
			case <-ctx.Done():
			case look <- due:
			}
		}
	}
}

// take returns the accounts to look at now, ever less often, and whether there will be more.
func (c *commits) take(now time.Time) (due served, waiting bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for q := range c.open {
		if db.Ended(q.tx) {
			delete(c.open, q)
			c.lookSoon(q.account, commitWait)
		}
	}
	due = served{}
	for a, e := range c.soon {
		if now.After(e.until) {
			delete(c.soon, a)
		} else if !now.Before(e.next) {
			due[a.id.Load()], e.next = a, now.Add(min(now.Sub(e.since)/2, blindInterval))
		}
	}
	return due, len(c.open)+len(c.soon) > 0
}
