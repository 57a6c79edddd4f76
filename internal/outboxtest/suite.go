// Package outboxtest is the outboxes' conformance suite. It checks, through the public API, what
// they promise on a database, so that it can be run on any driver and behind any pooler. Its
// own tests run it on both databases, and add those that kill processes or take long.
package outboxtest

import (
	"database/sql"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// Database is an empty database.
type Database struct {
	Postgres bool
	// Open returns a new pool, as a replica would have, which it closes when the test ends.
	Open func(testing.TB) *sql.DB
}

// Run runs the suite. Each of its tests calls fresh once. They run in parallel.
func Run(t *testing.T, fresh func(*testing.T) Database) {
	for _, group := range [][]func(*rig){queueTests, laneTests, outageTests, resultTests, doorloomTests, operatorTests, runTests} {
		for _, test := range group {
			name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
			t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
				t.Parallel()
				test(newRig(t, fresh(t)))
			})
		}
	}
}
