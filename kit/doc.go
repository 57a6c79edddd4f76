// Package kit holds what the doorloom, doolae and birp packages share: errors,
// value types, options, and the interfaces of receivers and outboxes. Each vendor
// package has an alias of the names that it uses, so most programs need not import
// this one.
package kit
