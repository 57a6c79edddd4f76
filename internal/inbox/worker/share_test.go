package worker

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/inbox/inboxtest"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

func TestReplicaLeavesMostOfASlowBacklogToOthers(t *testing.T) {
	for name, quick := range map[string]int{"from the start": 0, "after quick events": 1000} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, d testdb.Database) {
				var slow inboxtest.Tally
				r := inboxtest.NewReplica(t, d)
				a := r.Serve("a", inboxtest.Source{Decide: handledBy(func(_ context.Context, id string) error {
					if strings.HasPrefix(id, "slow") {
						slow.Add(id)
						time.Sleep(100 * time.Millisecond)
					}
					return nil
				})})
				r.Queue(a, inboxtest.Numbered("quick", quick)...)
				run(t, r)
				pass(time.Second)
				r.Queue(a, inboxtest.Numbered("slow", 400)...)
				pass(10 * time.Second)
				var claimed int
				require.NoError(t, r.Pool.QueryRow(`SELECT count(*) FROM oncekit_queue WHERE state = ?`, store.Claimed).Scan(&claimed))
				require.LessOrEqual(t, claimed, minShare)

				pass(time.Minute)
				require.Zero(t, r.Count(a, kit.StatePending))
				require.ElementsMatch(t, inboxtest.Numbered("slow", 400), slow.All())
			})
		})
	}
}
