package outboxtest

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

var kills = flag.Int("kills", 9, "how many times to kill a process that is sending, on each database")

const (
	jobVariable = "OUTBOX_TEST_JOB"
	rooms       = 200
)

// job is what a process that will be killed is told.
type job struct {
	Database    testdb.Database
	URL, APIKey string
	// Ahead is how far its clock is ahead.
	Ahead time.Duration
	// Orders makes it queue notifications without end.
	Orders bool
}

func (j job) Now() time.Time                           { return time.Now().Add(j.Ahead) }
func (job) Sleep(context.Context, time.Duration) error { return errors.ErrUnsupported }

// runJob prints "queued" after each order, and "result" within each OnResult.
func runJob(text string) error {
	ctx := context.Background()
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	pool, err := sql.Open(j.Database.Driver, j.Database.Source)
	if err != nil {
		return err
	}
	client, err := doolae.NewClient(doolae.Config{APIKey: j.APIKey, BaseURL: j.URL})
	if err != nil {
		return err
	}
	var o *doolae.Outbox
	o, err = doolae.NewOutbox(ctx, doolae.OutboxConfig{
		DB: pool, Clock: j, Logger: slog.New(slog.DiscardHandler),
		OnResult: func(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
			defer fmt.Println("result")
			return buildEstate(ctx, o, tx, result)
		},
	})
	if err == nil {
		err = o.Add(ctx, doolae.Account{Name: home, Client: client})
	}
	if err != nil || !j.Orders {
		return errors.Join(err, o.Run(ctx))
	}
	go func() { _ = o.Run(ctx) }()
	for ; err == nil; time.Sleep(time.Millisecond) {
		err = o.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
			n := tick()
			id := fmt.Sprintf("note%d/%d", n%7, n)
			_, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2)`, n, id)
			return errors.Join(err, o.Queue(ctx, tx, writeOf(id)))
		})
		fmt.Println("queued")
	}
	return err
}

// buildEstate saves a result, and queues a property's rooms or a room's tenant.
func buildEstate(ctx context.Context, o *doolae.Outbox, tx *sql.Tx, result doolae.Result) error {
	var next []doolae.Write
	switch parent := result.Object.ID; {
	case result.ID != "property" && !strings.HasPrefix(result.ID, "room"):
	case parent == "":
		return doolae.Park(errors.New("it exists, but DOOLAE did not give its id"))
	case result.ID == "property":
		next = each(ids("room", rooms), func(id string) doolae.Write {
			return doolae.Write{Account: home, ID: id, Call: doolae.CreateRoom(parent, map[string]string{"number": id})}
		})
	default:
		next = []doolae.Write{{Account: home, ID: "tenant of " + result.ID, Call: doolae.CreateTenant(parent, struct{}{})}}
	}
	err := save(ctx, tx, result)
	for _, w := range next {
		err = errors.Join(err, o.Queue(ctx, tx, w))
	}
	return err
}

// killer starts jobs and kills them.
type killer struct {
	*rig
	job    job
	random *rand.Rand
	counts map[string]int
}

func eachKiller(t *testing.T, test func(*killer, *doolae.Outbox)) {
	if testing.Short() {
		t.Skip("it kills processes")
	}
	t.Parallel()
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		t.Parallel()
		k := &killer{rig: newRig(t, from(d)), random: seeded(0), counts: map[string]int{}}
		k.job = job{Database: d, URL: k.fake.URL, APIKey: k.fake.APIKey}
		var o *doolae.Outbox
		o = k.outbox(doolae.OutboxConfig{OnResult: func(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
			return buildEstate(ctx, o, tx, result)
		}})
		test(k, o)
		t.Log("kills:", k.counts)
	})
}

// kill runs a job until a moment has come so many times: "queued", "result", or "request",
// which is between DOOLAE's work and its reply.
func (k *killer) kill(moment string, times int) {
	text, err := json.Marshal(k.job) //nolint:gosec // The key is a fake's.
	k.NoError(err)
	ctx, cancel := context.WithTimeout(k.ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0]) //nolint:gosec // It is this test's binary.
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(text)), k.t.Output()
	out, err := cmd.StdoutPipe()
	k.NoError(err)
	var seen atomic.Int64
	reached := func(now string) bool {
		due := now == moment && seen.Add(1) >= int64(times)
		if due {
			cancel() // It sends SIGKILL.
		}
		return due
	}
	hook := func(req *http.Request) {
		if reached("request") {
			<-req.Context().Done()
		}
	}
	k.onReply.Store(&hook)
	k.NoError(cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		reached(lines.Text())
	}
	k.Error(cmd.Wait())
	k.onReply.Store(nil)
	k.GreaterOrEqual(seen.Load(), int64(times), "the job ended by itself, or made no progress")
	k.counts[moment]++
}

func TestKilledProcessesLoseDoubleAndReorderNothing(t *testing.T) {
	eachKiller(t, func(k *killer, o *doolae.Outbox) {
		k.exec(`CREATE TABLE orders (n bigint NOT NULL, id text NOT NULL)`)
		k.job.Orders = true
		for i := range *kills {
			k.lapseLeases(o)
			k.kill([]string{"queued", "result", "request"}[i%3], 1+k.random.IntN(40))
		}
		k.settle(o) // It waits out the last lease.

		want := byLane(k.column(`SELECT id FROM orders ORDER BY n`))
		k.Equal(want, byLane(k.notified()))
		k.Equal(want, byLane(k.column(`SELECT id FROM results ORDER BY n`)))
		k.Equal(kit.Stats{Account: home}, k.stats(o))
		k.t.Log("writes:", len(k.notified()))
	})
}

func TestEstateIsBuiltThroughKillsAndAPauseOf25Hours(t *testing.T) {
	eachKiller(t, func(k *killer, o *doolae.Outbox) {
		k.queue(o, doolae.Write{Account: home, ID: "property", Call: doolae.CreateProperty(struct{}{})})
		k.kill("request", 1)
		for i := range 8 {
			k.lapseLeases(o)
			k.kill([]string{"result", "request"}[i%2], 2+k.random.IntN(20))
			if i == 3 {
				k.job.Ahead = 25 * time.Hour
				k.clock.Advance(k.job.Ahead)
			}
		}
		k.lapseLeases(o)
		k.settle(o)

		k.Len(k.fake.Records(doolaetest.Properties), 1)
		k.Equal(ids("room", rooms), sorted(k.fields(doolaetest.Rooms, "number")))
		ended := k.column(`SELECT id FROM results WHERE outcome <> 'refused'`)
		k.Len(slices.Compact(sorted(ended)), len(ended), "no result commits twice")
		shown := 0
		for parked, err := range o.Parked(k.ctx) {
			k.NoError(err)
			k.Contains(parked.Reason, "did not give its id")
			shown++
		}
		k.Len(k.fake.Records(doolaetest.Tenants), rooms-shown)
		k.Len(ended, 1+2*(rooms-shown), "every other write is done")
		k.Zero(k.stats(o).Pending)
		k.t.Log("rooms shown to a person:", shown)
	})
}
