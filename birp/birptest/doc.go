// Package birptest is a fake BIRP: a loopback HTTP server with state that also
// sends signed webhooks, for tests and examples.
//
//	server := birptest.NewServer(birptest.Config{})
//	defer server.Close()
//	err := server.Put("product", "p1", map[string]string{"name": "Tea"})
//	err = server.DeliverWith(ctx, webhookURL, birptest.Chaos{Repeat: 0.5, Shuffle: true})
//	want := server.Records("product")
//
// [Server.Put], [Server.Delete] and their like act as BIRP's users, and
// [Server.Records] says what a mirror should end up holding.
//
// # Events
//
// An event gets its occurred_at when the change is made, and its data when it
// goes out: at the next call of Flush, Events, Pending, Take, Deliver or
// DeliverWith. From then on its bytes never change. If the record is deleted
// before that, only the deletion goes out. Nothing is sent until the test asks.
//
// # API
//
// The resources are product (/products), category (/categories), order
// (/orders), stock_level (/stock-levels) and those in [Config].Resources. Each has
// GET PATH/{id}, and GET PATH with the parameters cursor and updated_since. A
// stock level has no updated_at, and its list refuses updated_since.
//
// # The fake's own choices
//
// BIRP does not document the following, so do not rely on it in production.
//
//   - The paths above, the bearer key, the event's type as RESOURCE.ACTION, the
//     list's form {"data", "next_cursor"} and the BIRP-Signature header are what
//     the SDK assumes.
//   - A list is in order of first creation. It gives an id at most once, and
//     misses no record that matches throughout, unless Config.OffsetPaging is
//     set. A cursor remembers its updated_since,
//     which includes records updated at that very time.
//   - A deletion's data is the id alone. External ids are in external_ids.
//   - A failure is {"error": {"code", "message"}}, with invented codes.
//   - The API has no writes.
package birptest
