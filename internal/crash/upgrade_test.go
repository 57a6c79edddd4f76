//go:build unix

package crash

import (
	"bytes"
	"flag"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
)

// released is the last commit with version 1 of the schema.
const released = "09fdf60"

var backlog = flag.Int("backlog", 2000, "how many events are queued during an upgrade")

func releasedMirror(t *testing.T) string {
	archive, err := exec.Command("git", "-C", "../..", "archive", released).Output()
	if err != nil {
		t.Skip("git does not have the released commit:", err)
	}
	module := t.TempDir()
	unpack := exec.Command("tar", "-x")
	unpack.Dir, unpack.Stdin = module, bytes.NewReader(archive)
	require.NoError(t, unpack.Run())
	binary, err := build(module, "released")
	require.NoError(t, err)
	return binary
}

func TestReleasedMirrorLosesAndRepeatsNothingWhileANewOneMigrates(t *testing.T) {
	crashRun(t)
	d, current, v := testdb.Postgres(t), mirror(t), newVendors(t)
	replicas := startReplicas(t, releasedMirror(t), d.Source, v.env, 2)
	// The backlog is another account's, so that it stays. One event in ten has failed.
	db := d.Open(t)
	_, err := db.Exec(`INSERT INTO oncekit_queue (account, due, received, ref, event_id, reason, payload)
		SELECT -1, n, n, 'i' || n, n, CASE n % 10 WHEN 0 THEN 'broken' ELSE '' END, convert_to(repeat('x', 600), 'UTF8')
		FROM generate_series(1, $1::int) n`, *backlog)
	require.NoError(t, err)
	load, finish := putUnderLoad(t, d, v, replicas)
	goOn := func() {
		require.Eventually(t, passes(load.acknowledged.Load, 400), patience, time.Millisecond, "no delivery is being taken")
	}
	goOn()
	usual := time.Duration(load.longest.Swap(0))

	// The first is replaced while the second runs, and then the second.
	for _, r := range replicas {
		r.url.Store(nil)
		r.terminate()
		r.args[0] = current
		r.start()
		r.awaitListening()
		goOn()
	}
	longest := time.Duration(load.longest.Load())
	t.Logf("with %d events queued, the longest delivery took %s (%s before the upgrade); %d were acknowledged, and %d attempts failed",
		*backlog, longest, usual, load.acknowledged.Load(), load.retried.Load())
	require.Less(t, longest, 10*time.Second)

	kept, err := db.Exec(`DELETE FROM oncekit_queue WHERE account = -1`)
	require.NoError(t, err)
	rows, err := kept.RowsAffected()
	require.NoError(t, err)
	require.EqualValues(t, *backlog, rows)
	finish()
}
