// Package integration tests the receivers through the public API, on each
// supported database.
package integration
