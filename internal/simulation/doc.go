// Package simulation has only tests. They play seeded random histories against
// the fakes through the public API, and compare what the application ends up
// holding with what the fake holds.
//
//	go test ./internal/simulation                       # the quick set
//	go test ./internal/simulation -long -timeout 0 -v   # the long set, with counts
//
// PostgreSQL runs if ONCEKIT_TEST_POSTGRES is set. The histories are the same
// on every run, and -rapid.seed=N gives others. A failure prints its shrunk
// history. A seed fixes all that the vendors and the network do, and every
// attempt of a DOOLAE call. It does not fix the order in which a receiver's
// goroutines work, and so which handler or request meets an armed fault: a
// receiver's failure may take -count to show again.
package simulation
