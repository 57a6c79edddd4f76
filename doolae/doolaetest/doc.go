// Package doolaetest is a fake DOOLAE: a loopback HTTP server with state, for
// tests and examples.
//
//	server := doolaetest.NewServer(doolaetest.Config{})
//	defer server.Close()
//	server.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})
//	// Point a client at server.URL with server.APIKey, and create a bill.
//	bills := server.Records(doolaetest.Bills)
//
// It serves the seven POST endpoints listed under [Collection], with their
// natural keys, and DOOLAE's idempotency protocol on every POST, PATCH and
// DELETE:
//
//   - A reply from 2xx to 4xx is stored for 24 hours from the key's first use,
//     and replayed with Idempotent-Replayed: true. A 5xx is never stored.
//   - Another method, path or body under the key gets 422 idempotency_key_reused.
//     Bodies are compared byte for byte.
//   - A key held by a [Stall] gets 409 idempotency_in_progress for 60 seconds.
//   - A key that is not 1 to 255 printable ASCII characters gets 400
//     invalid_idempotency_key.
//
// # The fake's own choices
//
// DOOLAE does not document the following, so do not rely on it in production.
//
//   - A created object is the request's fields plus an id, and the room_id or
//     property_id of its path. Any room id or property id is accepted.
//   - GET, PATCH and DELETE work at the path that created an object, followed by
//     /{id}. These paths are illustrative. PATCH replaces top-level fields, and
//     DELETE answers 204 and frees the natural key.
//   - A room's number is its room_number field, or else its number field.
//   - A failure is {"error": {"code", "message"}}, with existing_id beside them
//     for a repeated meter reading. The codes invalid_request (400), unauthorized,
//     not_found and rate_limited are invented.
package doolaetest
