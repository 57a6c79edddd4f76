// Package doorloomtest is a fake Doorloom: a loopback HTTP server with state
// that also sends signed webhooks, for tests and examples.
//
//	server := doorloomtest.NewServer(doorloomtest.Config{})
//	defer server.Close()
//	property, err := server.AddProperty("lakeside", 3)
//	booking, err := server.Book(property.ID, "2026-10-30", "2026-11-02")
//	err = server.Deliver(ctx, webhookURL)
//	want := server.Availability(property.ID)
//
// Methods such as [Server.Book] and [Server.SetRates] act as Doorloom's staff,
// and [Server.Availability] and its like say what a mirror should end up
// holding. Dates are "YYYY-MM-DD". A range from, to includes both nights; a stay
// does not include the night of its check-out.
//
// # Events
//
// A change opens a burst for its property, and the changes of the next 10
// seconds join it. When the burst closes, it becomes one event for each type,
// one for each calendar month of a windowed type, and one for each booking, with
// the full state of that moment. A new windowed event supersedes the pending
// ones of its property and type whose windows it covers. Nothing is sent until
// the test asks.
//
// # API
//
// The server has GET /me, POST /properties, POST /properties/bulk,
// PUT /properties/{id}, POST /bookings, GET and PATCH /bookings/{id},
// POST /bookings/{id}/cancel, GET /events and POST /sync.
//
// # The fake's own choices
//
// What Doorloom does in these cases is not known, so do not rely on them in
// production.
//
//   - The three creates store a successful reply under its Idempotency-Key for
//     good. Another request under that key gets 422.
//   - Creating a property emits no event. A PUT keeps the units and prices that
//     it leaves out; a list of units deletes those that it does not name.
//   - A night costs 1000 and has a minimum stay of 1 until set. The weekend is
//     Saturday and Sunday. Restrictions are reported, not enforced.
//   - An external_booking_id may repeat, so that a double create shows. A
//     cancelled booking cannot be changed or cancelled again (409).
//   - A burst that holds a staff change of a booking has the origin "doorloom".
//   - The data of property.changed is doorloom_id, external_id and name.
//   - POST /sync answers 202, or 429 within 24 hours of the last one. It queues
//     every property and booking, and the three calendars for each night that
//     an event of any of them has covered.
//   - PROPERTY_EXTERNAL_ID_EXISTS has the status 409. It and UNAVAILABLE are the
//     only error codes that are not invented.
//   - A range or a stay has at most 3,660 nights.
package doorloomtest
