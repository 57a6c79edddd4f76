// Package operations tests the receivers against their user's own operations: deploys,
// failovers, frozen replicas, skewed clocks, bad handlers and long outages. It has only
// tests, which use the public API. Package simulation covers what the vendors do.
//
// A seed gives a plan: a vendor, two or three replicas, three accounts, and a timetable of
// changes and faults. The replicas work through Run while the plan is played. The faults
// then end, an operator deals with what is parked, and the oracle checks that
//
//   - each event that the surviving database acknowledged took effect once, for its own
//     account and under the application's own settings;
//   - what is held equals what the vendor holds;
//   - After ran for each such event, or is shown as in doubt, and was not rerun after 23 hours;
//   - nothing was parked without cause;
//   - the account that has no trouble of its own was not held up.
//
// A seed fixes the timetable, but not the order in which goroutines run. A failure prints
// the plan and a journal. To play seed 17 again, twenty times:
//
//	go test ./internal/operations -run 'TestHistories/sqlite/^17$' -count 20 -long
//
// On SQLite a history runs in the fake time of testing/synctest, so its waits are exact. There
// a replica freezes only between transactions, and a handler that hangs excuses every wait:
// both hold the one write lock, which no server can take back.
//
// One case is left out unless -forget is given, because it loses events: a restore to a time
// before a handler was first declared, under a replica that lacks that handler and has not yet
// seen the declaration. Nothing can tell that replica that another wants the events.
package operations
