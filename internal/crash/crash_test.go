//go:build unix

package crash

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
)

var (
	kills = flag.Int("kills", 5, "how many times to kill a mirror under load")
	seed  = flag.Uint64("seed", 1, "the seed of the vendors' history and of the waits between kills")
)

// killsPerServerCrash spreads PostgreSQL's own crashes over a run. There is at least one.
const killsPerServerCrash = 20

func TestKilledMirrorLosesAndRepeatsNothingOnSQLite(t *testing.T) {
	crashRun(t)
	survive(t, testdb.SQLite(t), 1, nil)
}

func TestKilledReplicasAndServerLoseAndRepeatNothingOnPostgres(t *testing.T) {
	crashRun(t)
	server := testdb.StartCluster(t)
	survive(t, server.Database, 3, server.Crash)
}

// survive kills mirrors at random under load, and then checks what they hold.
func survive(t *testing.T, d testdb.Database, replicaCount int, crashServer func()) {
	load, finish := mirrorUnderLoad(t, d, replicaCount)
	replicas, random := load.replicas, seeded(1<<32)
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	var duringStart, serverCrashes int
	for kill := range *kills {
		r, before := replicas[random.IntN(len(replicas))], load.acknowledged.Load()
		pause(400 * time.Millisecond)
		if crashServer != nil && kill%killsPerServerCrash == min(*kills, killsPerServerCrash)/2 {
			crashServer()
			serverCrashes++
		}
		underLoad := func() bool { return load.acknowledged.Load() > before && r.inFlight.Load() > 0 }
		require.Eventually(t, underLoad, patience, time.Millisecond, "no delivery is being taken")
		r.kill()
		if r.start(); random.IntN(5) == 0 {
			pause(20 * time.Millisecond)
			r.kill()
			r.start()
			duringStart++
		}
		r.awaitListening()
	}
	finish()
	t.Logf("%d kills under load, %d more just after a start, %d server crashes; %d deliveries acknowledged, %d attempts failed",
		*kills, duringStart, serverCrashes, load.acknowledged.Load(), load.retried.Load())
}

// mirrorUnderLoad starts replicas and their load. The function that it returns
// ends both, and checks what the replicas hold.
func mirrorUnderLoad(t *testing.T, d testdb.Database, replicaCount int) (l *load, finish func()) {
	v := newVendors(t)
	return putUnderLoad(t, d, v, startReplicas(t, mirror(t), d.Source, v.env, replicaCount))
}

func putUnderLoad(t *testing.T, d testdb.Database, v *vendors, replicas []*replica) (l *load, finish func()) {
	// With no connection left open, each start finds the files as the kill left them.
	db := d.Open(t)
	db.SetMaxIdleConns(0)
	require.EventuallyWithT(t, func(c *assert.CollectT) { auditBookings(c, d, db) }, patience, 10*time.Millisecond)

	l = startLoad(t, v, replicas)
	return l, func() {
		l.finish()
		for _, r := range replicas {
			assert.Equal(t, totals{}, r.settle())
		}
		for _, r := range replicas {
			r.terminate()
		}
		verify(t, db, v)
	}
}
