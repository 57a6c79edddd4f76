// Package birp is an unofficial SDK for BIRP (products, categories, orders and
// stock levels). It has three levels, each usable without the next:
//
//   - [Client], with [Get] and [List], reads records into your own types.
//   - [NewVerifier], [ParseEvent] and [Marks] check, decode and order events,
//     with no database. Only [Marks.Settle] calls the API.
//   - [Receiver] stores webhooks in your database, applies each once through
//     your handlers, asks the API when their order is unclear, and reconciles.
//
// The package is tested against the fake in birptest, not the live service.
// Much of the wire format is assumed; see [Wire].
package birp
