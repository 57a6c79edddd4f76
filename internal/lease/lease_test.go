package lease

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRenewalThatHangsDoesNotHoldUpTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		stop := Keep(Interval, func() {
			if calls.Add(1) == 1 {
				time.Sleep(time.Hour)
			}
		})
		time.Sleep(Length + Interval/2)
		require.EqualValues(t, Length/Interval, calls.Load())
		stop()
	})
}
