// Package doolae is an unofficial client for DOOLAE (rooms, tenants, meters and
// bills) whose retried writes run once.
//
//	client, err := doolae.NewClient(doolae.Config{APIKey: key})
//	bill, err := client.Bills.Create(ctx, doolae.BillParams{RoomID: room, Month: month})
//
// Every write carries an Idempotency-Key, and every attempt of it sends the same
// key and bytes. A failed write says what is known: [ErrNoWork] if it provably
// did nothing, [ErrOutcomeUnknown] if it may have run.
//
// To rerun a job after a crash, treat [ErrExists] as done for readings, bills,
// tenants and rooms, and give other writes a key from [KeyFor].
//
// An [Outbox] does that for you. It stores a write in your own database
// transaction, and sends it once if that commits, through outages and restarts.
//
// The package is tested against the fake in doolaetest, not the live service.
package doolae
