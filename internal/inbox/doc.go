// Package inbox stores webhooks and applies each once. It knows no vendor: a [Source]
// verifies, decodes and orders.
//
//	intake   answers webhooks, and commits each before its 200
//	worker   claims rows, and runs handlers, reads and After
//	catchup  has the Source fetch what webhooks may have missed
//	account  is what those three share, and has the contract of a Source and a Task
//	store    is the operations on the tables, whose SQL each database owns
//
// # A row's states
//
// An event is a row of oncekit_queue until it is finished. Its ref stays in oncekit_seen,
// and its outcome in oncekit_outcomes, for the retention. A row's stage says what is left
// to do, to apply it or to run After, and its state says who may do it.
//
//	from      to        when
//	          Ready     it is delivered or listed
//	          Parked    the same, but its sequence is another event's or is too old
//	Ready     Claimed   a worker takes a lease on it
//	Owed      Claimed   the same, and the time at which After first began is committed
//	Claimed   finished  it commits as applied, stale or unhandled; or After succeeds
//	Claimed   Owed      it commits as applied, and a live replica has After
//	Claimed   Ready     (or Owed) its lease runs out or is handed back, or it is left to another replica
//	Claimed   Waiting   it fails
//	Claimed   Parked    it has failed for three days or MaxAttempts times, or retrying cannot help
//	Claimed   InDoubt   its After began over 23 hours ago, or its handler rolled back in SQL and went on
//	Waiting   Ready     (or Owed) its backoff is over, or a person retries it
//	Parked    Ready     (or Owed) a person retries it
//	Parked    finished  a person discards it, or something newer makes it pointless
//	InDoubt   Ready     (or Owed) a person says that it did not happen
//	InDoubt   finished  a person says that it did, or discards it
//
// # Invariants
//
//  1. A row is finished only by the work that it asked for. The transaction that applies a
//     row checks that it still owns it, and ids begin with the database's time, so a standby
//     or a restored copy gives none out again.
//  2. Work is never dropped because this process cannot do it. Replicas declare their
//     handlers, and a row that needs another's is left to it. An After that is owed waits.
//  3. Accounts never share a transaction. The SDK's statements come before a handler, and
//     name their schema. A handler's search_path and role are undone after it.
//  4. A handler that ends its transaction doubles nothing. The record that a row is done is
//     written before its handler runs, so they commit together or not at all.
//  5. Every lock is bounded on the server. A locked record is put off, not waited for, and
//     an account's reads, Afters, catch-up and share of the workers are its own.
//  6. Failures heal by themselves. One function, handler.Blame, says what follows each.
//  7. After sees what was applied, from the row's note, and never reruns by itself once a
//     key that it used may have expired.
//  8. A vendor's Retry-After is stored with the account, and holds for every replica.
//  9. Replicas' clocks need not agree. Leases are on the database's clock, and a Ready row
//     is due by any. Only backoffs, schedules and the retention are on the Clock.
package inbox
