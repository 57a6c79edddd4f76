// Package doorloom is an unofficial SDK for Doorloom (vacation-rental listings,
// calendars and bookings). It has three levels, each usable without the next:
//
//   - [Client] calls the API, and retries only what is safe to repeat.
//   - [NewVerifier], [ParseEvent], [Marks] and [Cursor] check, decode and order
//     events, and do no I/O.
//   - [Receiver] stores webhooks in your database, applies each once through
//     your handlers, and fetches the ones that it missed. [Outbox] stores a
//     write in your own transaction, and sends it if that commits.
//
// The package is tested against the fake in doorloomtest, not the live service.
// Most of the wire format is known from one public integration; see [Wire].
package doorloom
