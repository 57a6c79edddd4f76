package db

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type concurrent struct{ Dialect }

func (concurrent) Concurrent() bool { return true }

func TestStepThatIsAlwaysSlowGetsTheTimeThatItNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &DB{Dialect: concurrent{}}
		fits := func(takes time.Duration) bool {
			ctx, cancel := d.Promptly(t.Context())
			defer cancel()
			time.Sleep(takes)
			return ctx.Err() == nil
		}
		for range promptStrikes {
			require.False(t, fits(3*time.Second))
		}
		require.True(t, fits(3*time.Second))
		time.Sleep(2 * promptMemory)
		require.False(t, fits(3*time.Second))
	})
}
