// Package crash kills examples/mirror with SIGKILL while both fake vendors send it
// events, and checks that no acknowledged event is lost or applied twice. It has
// only tests. The short form runs by default, -short skips it, and -kills gives a longer one:
//
//	go test ./internal/crash -v -run SQLite -kills 200
//	go test ./internal/crash -v -run Postgres -kills 60
//
// No recovery can hide a loss: Doorloom has no API key, BIRP's listings fail, and
// nine events in ten are never sent again after their first 2xx.
//
// Where git has the history, the released mirror runs on PostgreSQL while this one
// upgrades its tables; -backlog sets how many rows they have.
//
// On Linux, the mirror also runs with a cap on its memory and on its files.
//
// SIGKILL and an immediate restart lose what a process holds, but not what the
// kernel does, so these tests say nothing of a power cut.
package crash
