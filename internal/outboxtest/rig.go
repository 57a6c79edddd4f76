package outboxtest

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

const (
	home     = "home"
	otherKey = "other-key"
	// patience bounds a wait that should take milliseconds.
	patience = 30 * time.Second
)

// rig is a database, a fake DOOLAE and a clock that they share with the outboxes.
type rig struct {
	*require.Assertions
	t        *testing.T
	ctx      context.Context
	database Database
	db       *sql.DB
	clock    *doolaetest.Clock
	fake     *doolaetest.Server
	http     *http.Client
	// refusing makes every connection fail.
	refusing atomic.Bool
	// onReply, if set, runs before each of the fake's replies.
	onReply atomic.Pointer[func(*http.Request)]
}

func newRig(t *testing.T, d Database) *rig {
	r := &rig{Assertions: require.New(t), t: t, ctx: t.Context(), database: d, db: d.Open(t), clock: doolaetest.NewClock(time.Now())}
	r.fake = doolaetest.NewServer(doolaetest.Config{Clock: r.clock, OtherAPIKeys: []string{otherKey}, OnReply: r.replying})
	t.Cleanup(r.fake.Close)
	transport := &http.Transport{MaxIdleConnsPerHost: 64, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if r.refusing.Load() {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(transport.CloseIdleConnections)
	r.http = &http.Client{Transport: transport}
	r.exec(`CREATE TABLE results (n bigint NOT NULL, id text NOT NULL, outcome text NOT NULL)`)
	return r
}

func (r *rig) replying(req *http.Request) {
	if hook := r.onReply.Load(); hook != nil {
		(*hook)(req)
	}
}

// holdReplies holds back the replies to a path, once their work is done, and signals each.
func (r *rig) holdReplies(path string) (held <-chan struct{}, release func()) {
	arrived := make(chan struct{}, 1000)
	open, release := context.WithCancel(r.ctx)
	hook := func(req *http.Request) {
		if strings.HasPrefix(req.URL.Path, path) && open.Err() == nil {
			arrived <- struct{}{}
			select {
			case <-open.Done():
			case <-req.Context().Done():
			}
		}
	}
	r.onReply.Store(&hook)
	return arrived, release
}

func (r *rig) await(signal <-chan struct{}) {
	r.t.Helper()
	select {
	case <-signal:
	case <-time.After(patience):
		r.FailNow("what was awaited never came")
	}
}

func (r *rig) eventually(condition func() bool) {
	r.t.Helper()
	for began := time.Now(); !condition(); time.Sleep(2 * time.Millisecond) {
		r.Less(time.Since(began), patience, "what was awaited never came")
	}
}

func (r *rig) needPostgres() {
	if !r.database.Postgres {
		r.t.Skip("it needs transactions that overlap")
	}
}

func (r *rig) exec(queries ...string) {
	r.t.Helper()
	for _, query := range queries {
		_, err := r.db.ExecContext(r.ctx, query)
		r.NoError(err)
	}
}

// column returns the rows of a query of one column.
func (r *rig) column(query string) (values []string) {
	r.t.Helper()
	var opts sql.TxOptions
	if r.database.Postgres { // Where serializable is the default, even a read can fail.
		opts.Isolation = sql.LevelReadCommitted
	}
	tx, err := r.db.BeginTx(r.ctx, &opts)
	r.NoError(err)
	defer func() { r.NoError(tx.Rollback()) }()
	rows, err := tx.QueryContext(r.ctx, query)
	r.NoError(err)
	defer func() { r.NoError(rows.Close()) }()
	for rows.Next() {
		var value string
		r.NoError(rows.Scan(&value))
		values = append(values, value)
	}
	r.NoError(rows.Err())
	return values
}

func (r *rig) begin(level sql.IsolationLevel) *sql.Tx {
	r.t.Helper()
	tx, err := r.db.BeginTx(r.ctx, &sql.TxOptions{Isolation: level})
	r.NoError(err)
	r.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (r *rig) client(key string) *doolae.Client {
	client, err := doolae.NewClient(doolae.Config{APIKey: key, BaseURL: r.fake.URL, Clock: r.clock, HTTPClient: r.http})
	r.NoError(err)
	return client
}

// open returns a replica that serves no account.
func (r *rig) open(cfg doolae.OutboxConfig) *doolae.Outbox {
	r.t.Helper()
	if cfg.DB == nil {
		cfg.DB = r.database.Open(r.t)
	}
	cfg.Clock, cfg.Logger = r.clock, slog.New(slog.DiscardHandler)
	o, err := doolae.NewOutbox(r.ctx, cfg)
	r.NoError(err)
	return o
}

// outbox returns a replica that serves the account home.
func (r *rig) outbox(cfg doolae.OutboxConfig) *doolae.Outbox {
	r.t.Helper()
	o := r.open(cfg)
	r.NoError(o.Add(r.ctx, doolae.Account{Name: home, Client: r.client(r.fake.APIKey)}))
	return o
}

// plain returns a replica with no OnResult, and saving one whose OnResult is save.
func (r *rig) plain() *doolae.Outbox  { return r.outbox(doolae.OutboxConfig{}) }
func (r *rig) saving() *doolae.Outbox { return r.outbox(doolae.OutboxConfig{OnResult: save}) }

// run runs o until the test ends, or stop is called.
func (r *rig) run(o kit.Runner) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	ended := make(chan struct{})
	var err error
	go func() {
		defer close(ended)
		err = o.Run(ctx)
	}()
	stop = func() {
		cancel()
		<-ended
		r.NoError(err)
	}
	r.t.Cleanup(stop)
	return stop
}

var lastTick atomic.Int64

// tick rises, also from one process to the next.
func tick() int64 {
	for {
		last := lastTick.Load()
		if now := max(time.Now().UnixNano(), last+1); lastTick.CompareAndSwap(last, now) {
			return now
		}
	}
}

func note(ctx context.Context, tx *sql.Tx, id, outcome string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO results VALUES ($1, $2, $3)`, tick(), id, outcome)
	return err
}

func save(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
	outcome := "sent"
	switch {
	case result.Err != nil:
		outcome = "refused"
	case result.Existed:
		outcome = "existed"
	case result.Confirmed:
		outcome = "confirmed"
	}
	return note(ctx, tx, result.ID, outcome)
}

// results returns "id outcome" for each that was committed, in order.
func (r *rig) results() []string {
	return r.column(`SELECT id || ' ' || outcome FROM results ORDER BY n`)
}

// notice returns a notification whose body has its ID.
func notice(id, lane string) doolae.Write {
	return doolae.Write{Account: home, ID: id, Lane: lane, Call: doolae.CreateNotification(map[string]string{"id_": id})}
}

func ids(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprintf("%s%04d", prefix, i)
	}
	return all
}

func each(ids []string, write func(id string) doolae.Write) (writes []doolae.Write) {
	for _, id := range ids {
		writes = append(writes, write(id))
	}
	return writes
}

func notices(ids []string, lane string) []doolae.Write {
	return each(ids, func(id string) doolae.Write { return notice(id, lane) })
}

// bill returns a bill whose ID is its room.
func bill(room string) doolae.Write {
	month := doolae.MonthOf(time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC))
	return doolae.Write{Account: home, ID: room, Call: doolae.CreateBill(doolae.BillParams{RoomID: room, Month: month})}
}

// queuer is either vendor's outbox.
type queuer[W any] interface {
	kit.Runner
	Queue(context.Context, kit.Tx, W) error
}

func queueAll[W any](ctx context.Context, o queuer[W], writes ...W) error {
	return o.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, w := range writes {
			if err := o.Queue(ctx, tx, w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *rig) queue(o *doolae.Outbox, writes ...doolae.Write) {
	r.t.Helper()
	r.NoError(queueAll(r.ctx, o, writes...))
}

// notified returns the IDs of the notifications that DOOLAE has made, in order.
func (r *rig) notified() []string { return r.fields(doolaetest.Notifications, "id_") }

// fields returns one field of each of a collection's records, in order.
func (r *rig) fields(collection doolaetest.Collection, name string) (values []string) {
	for _, record := range r.fake.Records(collection) {
		var fields map[string]string
		r.NoError(json.Unmarshal(record.JSON, &fields))
		values = append(values, fields[name])
	}
	return values
}

func sorted(values []string) []string { return slices.Sorted(slices.Values(values)) }

// stats returns those of the first account.
func (r *rig) stats(o kit.Operator) kit.Stats {
	r.t.Helper()
	stats, err := o.Stats(r.ctx)
	r.NoError(err)
	r.NotEmpty(stats)
	return stats[0]
}

// item returns the newest write with an ID.
func (r *rig) item(o kit.Operator, id string) kit.Item {
	r.t.Helper()
	items, err := o.Lookup(r.ctx, "", id)
	r.NoError(err)
	r.NotEmpty(items)
	return items[0]
}

// changed checks the outcome of a bulk action.
func (r *rig) changed(want int) func(int64, error) {
	return func(got int64, err error) {
		r.t.Helper()
		r.NoError(err)
		r.EqualValues(want, got)
	}
}

// settle drains o until nothing fails.
func (r *rig) settle(o kit.Runner) {
	r.t.Helper()
	for range 100 {
		if o.Drain(r.ctx) == nil {
			return
		}
	}
	r.NoError(o.Drain(r.ctx))
}

// leaveInDoubt loses the reply to a notification, and lets its key expire.
func (r *rig) leaveInDoubt(o *doolae.Outbox, w doolae.Write, fault doolaetest.FaultKind) {
	r.t.Helper()
	r.fake.Inject(doolaetest.Fault{Kind: fault})
	r.queue(o, w)
	r.Error(o.Drain(r.ctx))
	r.clock.Advance(25 * time.Hour)
	r.ErrorContains(o.Drain(r.ctx), "in doubt")
}
