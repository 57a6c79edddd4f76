package db_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/testdb"
)

func TestStepsGrowOnlyWhereTheyHoldUpNoOtherWriter(t *testing.T) {
	testdb.Each(t, func(t *testing.T, database testdb.Database) {
		d, _, err := known.Open(t.Context(), database.Open(t), true)
		require.NoError(t, err)
		var limits []int
		left := 300_000
		require.NoError(t, d.InSteps(t.Context(), func(_ db.Session, limit int) (int64, error) {
			changed := min(limit, left)
			limits, left = append(limits, limit), left-changed
			return int64(changed), nil
		}))
		require.Zero(t, left)
		if database.IsPostgres() {
			require.Equal(t, 64_000, slices.Max(limits))
		} else {
			require.Equal(t, 1000, slices.Max(limits))
		}
	})
}
