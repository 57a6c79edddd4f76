// Package kittest holds what the fake vendors doorloomtest, doolaetest and birptest
// share: a clock, faults, and the record of a request. Each of them has an alias of
// these names, so a test need not import this package.
package kittest
