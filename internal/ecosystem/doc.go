// Package ecosystem tests the SDK with other people's software: database drivers, ORMs,
// a connection pooler and a browser. It is a module of its own, so that users of the
// SDK depend on none of them.
//
// A test is skipped, with a message that says "is not tested", if it lacks PostgreSQL
// (ONCEKIT_TEST_POSTGRES), or if pgbouncer or chromium is not installed.
package ecosystem
