package outboxtest

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

var simulated = flag.Int("writes", 800, "how many writes to simulate on each database")

// perHistory bounds one history, whose person reads all of DOOLAE's records for each decision.
const perHistory = 5000

var faultKinds = []doolaetest.FaultKind{
	doolaetest.Drop, doolaetest.DropAfterCommit, doolaetest.ServerError, doolaetest.ServerErrorAfterCommit,
	doolaetest.RateLimit, doolaetest.StoredRateLimit, doolaetest.Stall, doolaetest.CutBody,
}

// history is one simulated life of two replicas and two accounts. Its seed fixes what is
// queued, the faults and the clock; how the replicas' work interleaves is left to chance.
type history struct {
	*rig
	random   *rand.Rand
	replicas [2]replica
	// committed has the IDs in commit order. An ID is "lane/number", and a bill's begins with "bill".
	committed []string
	runs      atomic.Int64
	counts    map[string]int
}

type replica struct {
	*doolae.Outbox
	pool *sql.DB
}

func TestSimulationLosesDoublesAndReordersNothing(t *testing.T) {
	t.Parallel()
	for name, fresh := range map[string]func(testing.TB) testdb.Database{"sqlite": testdb.SQLite, "postgres": testdb.Postgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			counts := map[string]int{}
			for i := 0; i*perHistory < *simulated; i++ {
				h := &history{rig: newRig(t, from(fresh(t))), random: seeded(i), counts: counts}
				h.play(min(perHistory, *simulated-i*perHistory))
				t.Log("so far:", counts)
			}
			for _, thing := range []string{"crashes", "faults", "rollbacks", "jumps past a key's life"} {
				require.Positive(t, counts[thing], "a history with no %s proves too little", thing)
			}
		})
	}
}

func (h *history) play(writes int) {
	for i := range h.replicas {
		h.restart(i)
	}
	for len(h.committed) < writes {
		for range 1 + h.random.IntN(6) {
			h.transact()
		}
		h.disturb()
		h.work()
		h.passTime()
	}
	h.fake.ClearFaults()
	h.refusing.Store(false)
	for rounds := 0; h.unfinished(); rounds++ {
		h.Less(rounds, 100, "the writes never end")
		h.clock.Advance(2 * time.Minute)
		_ = h.replicas[0].Drain(h.ctx)
		h.resolveDoubts()
	}
	h.verify()
	for _, replica := range h.replicas {
		h.NoError(replica.pool.Close())
	}
	h.NoError(h.db.Close())
}

func (h *history) restart(i int) {
	pool := h.database.Open(h.t)
	pool.SetMaxIdleConns(4)
	o := h.outbox(doolae.OutboxConfig{DB: pool, OnResult: func(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
		err := save(ctx, tx, result)
		if h.runs.Add(1)%211 == 0 {
			return errors.New("a passing fault")
		}
		return err
	}})
	h.NoError(o.Add(h.ctx, doolae.Account{Name: "other", Client: h.client(otherKey)}))
	h.replicas[i] = replica{o, pool}
}

func laneOf(id string) string {
	lane, _, _ := strings.Cut(id, "/")
	return lane
}

// writeOf gives each lane to one account. The lanes that end in 0 stand for none.
func writeOf(id string) doolae.Write {
	w := notice(id, "")
	if strings.HasPrefix(id, "bill") {
		w = bill(id)
	}
	if lane := laneOf(id); !strings.HasSuffix(lane, "0") {
		w.Lane = lane
	}
	if strings.Contains(laneOf(id), "-b") {
		w.Account = "other"
	}
	return w
}

func (h *history) transact() {
	var fresh []string
	undone := h.random.IntN(10) == 0
	for i := range 1 + h.random.IntN(20) {
		kind, account := []string{"note", "note", "bill"}[h.random.IntN(3)], "ab"[h.random.IntN(2)]
		fresh = append(fresh, fmt.Sprintf("%s-%c%d/%d-%t", kind, account, h.random.IntN(2)*h.random.IntN(10), len(h.committed)+i, undone))
	}
	writes := each(fresh, writeOf)
	if recent := h.committed[max(len(h.committed)-500, 0):]; len(recent) > 0 { // An older ID may be past the retention.
		writes = append(writes, writeOf(recent[h.random.IntN(len(recent))]))
	}
	if undone {
		writes = append(writes, doolae.Write{Account: "nobody"})
	}
	err := queueAll(h.ctx, h.replicas[h.random.IntN(2)], writes...)
	if undone {
		h.ErrorIs(err, doolae.ErrUnknownAccount)
		h.counts["rollbacks"]++
		return
	}
	h.NoError(err)
	h.committed = append(h.committed, fresh...)
}

func (h *history) disturb() {
	h.refusing.Store(h.random.IntN(12) == 0)
	if h.random.IntN(3) == 0 {
		h.fake.ClearFaults()
	}
	for range h.random.IntN(3) {
		h.fake.Inject(doolaetest.Fault{
			Kind: faultKinds[h.random.IntN(len(faultKinds))], Skip: h.random.IntN(40), Times: 1 + h.random.IntN(2)*h.random.IntN(6),
			RetryAfter: time.Duration(h.random.IntN(2)*h.random.IntN(20)) * time.Second,
		})
		h.counts["faults"]++
	}
}

// work runs both replicas. One in four times they lose their database in the middle, and start afresh.
func (h *history) work() {
	var replies atomic.Int64
	crashes, crashAt := h.random.IntN(4) == 0, 1+h.random.Int64N(40)
	pools := []*sql.DB{h.replicas[0].pool, h.replicas[1].pool}
	crash := func(*http.Request) {
		if crashes && replies.Add(1) == crashAt {
			_, _ = pools[0].Close(), pools[1].Close()
		}
	}
	h.onReply.Store(&crash)
	var working sync.WaitGroup
	var errs [2]error
	for i, replica := range h.replicas {
		working.Go(func() { errs[i] = replica.RunOnce(h.ctx) })
	}
	working.Wait()
	h.onReply.Store(nil)
	if replies.Load() < crashAt {
		h.NoError(errors.Join(errs[:]...))
		return
	}
	h.counts["crashes"]++
	h.restart(0)
	h.restart(1)
	h.lapseLeases(h.replicas[0])
}

func (h *history) passTime() {
	jump := []time.Duration{time.Second, time.Minute, 2 * time.Minute, time.Hour, 12 * time.Hour, 25 * time.Hour}[h.random.IntN(6)]
	h.clock.Advance(jump)
	if jump > 24*time.Hour {
		h.counts["jumps past a key's life"]++
		h.resolveDoubts()
	}
}

// resolveDoubts is a person who looks each write up at DOOLAE.
func (h *history) resolveDoubts() {
	o, made := h.replicas[0], h.notified()
	for parked, err := range o.Parked(h.ctx) {
		h.NoError(err)
		h.True(parked.InDoubt && strings.HasPrefix(parked.EventID, "note"), "only a notification may need a person: %+v", parked)
		h.changed(1)(o.Resolve(h.ctx, kit.Filter{ID: parked.ID}, slices.Contains(made, parked.EventID)))
		h.counts["in doubt"]++
	}
}

func (h *history) unfinished() bool {
	stats, err := h.replicas[0].Stats(h.ctx)
	h.NoError(err)
	return slices.ContainsFunc(stats, func(s kit.Stats) bool { return s.Pending+s.Parked > 0 })
}

// byLane keeps the order of what has a lane.
func byLane(ids []string) map[string][]string {
	lanes := map[string][]string{}
	for _, id := range ids {
		lanes[laneOf(id)] = append(lanes[laneOf(id)], id)
	}
	for lane, ids := range lanes {
		if strings.HasSuffix(lane, "0") {
			slices.Sort(ids)
		}
	}
	return lanes
}

func (h *history) verify() {
	want := byLane(h.committed)
	h.Equal(want, byLane(append(h.notified(), h.fields(doolaetest.Bills, "room_id")...)), "at DOOLAE")
	h.Equal(want, byLane(h.column(`SELECT id FROM results WHERE outcome <> 'refused' ORDER BY n`)), "in OnResult")
	h.counts["writes"] += len(h.committed)
	h.counts["existed"] += len(h.column(`SELECT id FROM results WHERE outcome = 'existed'`))
}
