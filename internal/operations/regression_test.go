package operations

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
)

func TestRestoreToBeforeADeployLeavesEventsToTheNewerReplica(t *testing.T) {
	const restored = 8500 * time.Millisecond // between two declarations
	toOlder := []change{{kind: 0, host: 1, copies: 1}, {kind: 2, host: 1, copies: 1}, {kind: 5, host: 1, copies: 1}}
	for _, vendor := range []string{"doorloom", "birp"} {
		for name, backups := range map[string][]act{"with the accounts": {{kind: snapshot}}, "without them": nil} {
			t.Run(vendor+" "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					seen := newTally()
					play(t, testdb.SQLite(t), plan{vendor: vendor, length: 10 * time.Second, hosts: make([]hostPlan, 2), acts: append(backups,
						act{at: time.Second, kind: deploy, release: complete},
						act{at: restored, kind: restore},
						act{at: restored + tick, kind: traffic, changes: toOlder},
					)}, seen)
					require.Equal(t, 1, seen.counts[string(restore)])
				})
			})
		}
	}
}

// A reconcile saves the record of a parked event. Only the frozen replica has the After that the event is still owed.
func TestParkedEventIsKeptForAnotherReplicasAfter(t *testing.T) {
	category := change{account: 2, kind: 2, host: 1, copies: 1}
	synctest.Test(t, func(t *testing.T) {
		seen := newTally()
		play(t, testdb.SQLite(t), plan{
			vendor: "birp", length: 15 * time.Second, hosts: []hostPlan{{release: complete}, {release: release{newer: true}}},
			acts: []act{
				{kind: freeze, lasts: 15 * time.Second},
				{kind: handlerFails, account: 2, lasts: 5 * time.Second},
				{at: time.Second, kind: traffic, changes: []change{category, category, category, category}},
				{at: 2 * time.Second, kind: daysPass, jump: 4 * day},
				{at: 6 * time.Second, kind: daysPass, jump: time.Hour},
			},
		}, seen)
		require.Positive(t, seen.counts["events parked"])
	})
}
