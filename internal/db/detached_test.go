package db

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDetachedWorkAlwaysHasNearlyTheWholeTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &DB{}
		for range 100 {
			deadline, _ := d.Detached().Deadline()
			require.WithinRange(t, deadline, time.Now().Add(Timeout-time.Second), time.Now().Add(Timeout))
			time.Sleep(300 * time.Millisecond)
		}
	})
}
