// Package outbox sends a vendor's writes if, and only if, the transactions that queued
// them commit. A vendor's package supplies a [Sender] for each account.
//
// # Stages
//
// A write's stage says what the outbox does next with it.
//
//	from      to        when
//	(Queue)   ready     it has no lane
//	(Queue)   review    it has one, in which it takes its place as its transaction commits
//	review    waiting   its lane has been looked at
//	waiting   ready     it is first in its lane, and so becomes the head
//	ready     sending   its intent is committed
//	sending   ready     it was not started after all
//	sending   retry     an outage, a key that is busy or spent, or its sender died
//	sending   sending   the same, but it has no key and may still land: it stays until it is due
//	retry     sending   it is due
//	sending   waiting   it is in doubt, and keeps its lane
//	sending   answered  the vendor has carried it out or refused it, and the reply is stored
//	answered  answered  OnResult failed, and is run again after a backoff
//	answered  waiting   OnResult is parked, and keeps its lane
//	answered  done      OnResult commits; with no OnResult, a write comes here from sending
//
// A write that has a lane leaves it through review, which finds the lane its next head. So
// does a refusal with no OnResult, which then waits, parked. A person moves a write on from
// waiting or retry, as remedies.go says.
//
// # Invariants
//
//  1. An account has one sender at a time: the shift that holds its lease. Only that shift
//     moves writes to ready or sending, in transactions that check the lease. So limits,
//     lanes and the probe hold across replicas, and Queue needs no lock on a lane.
//  2. A lane has at most one head, and keeps it until that write has ended.
//  3. The intent comes first. SentAt is committed before a request leaves, and is taken
//     back only on proof that no request under the key has run.
//  4. A key depends on the account's name, the ID, and the counts of refusals and successors.
//     A count rises only on proof, or a person's word, and is committed before its key is used.
//  5. A write that may have run is repeated only while that is safe: see [Protection].
//  6. An outage fails no write, and puts a bounded number at risk: see breaker.go.
//  7. OnResult commits together with the write's move out of answered, and so commits once.
//  8. No id of a write or an account is given out twice, even by a standby or a restored copy.
package outbox
