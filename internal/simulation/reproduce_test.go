package simulation

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/internal/testdb"
)

// replay plays each case twice, and requires the same transcript.
func replay[H any](t *testing.T, n size, cases *rapid.Generator[H], play func(*stage, H)) {
	t.Helper()
	check(t, n, nil, func(t *rapid.T, seen *tally) {
		h, first, second := cases.Draw(t, "case"), newStage(t, seen), newStage(t, seen)
		play(first, h)
		play(second, h)
		require.NotEmpty(t, first.transcript)
		require.Equal(t, first.transcript, second.transcript)
	})
}

func TestSeedReproducesItsHistory(t *testing.T) {
	t.Run("DOOLAE", func(t *testing.T) {
		replay(t, size{quick: 200, long: 2000}, rapid.Custom(drawOperation), playOperation)
	})
	t.Run("BIRP", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, d testdb.Database) {
			db := newDatabase(t, d)
			replay(t, size{quick: 4, long: 100}, birpHistories(withFailures), func(s *stage, h birpHistory) { playBIRPReceivers(s, db, h) })
		})
	})
	t.Run("Doorloom", func(t *testing.T) {
		testdb.Each(t, func(t *testing.T, d testdb.Database) {
			db := newDatabase(t, d)
			replay(t, size{quick: 2, long: 100}, doorloomHistories(withFailures), func(s *stage, h doorloomHistory) { playDoorloomReceivers(s, db, h) })
		})
	})
}
