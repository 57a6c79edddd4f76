package store

import (
	"math"
	"strconv"
	"strings"
)

// State is where a row of the queue stands. The inbox's documentation has the transitions.
// The numbers are stored, and appear in each database's SQL.
type State int64

const (
	// Ready may be claimed, to be applied. Due orders such rows.
	Ready State = 0
	// Owed may be claimed, to run After. Due orders such rows.
	Owed State = 1
	// Claimed is its owner's, or nobody's to take, until due on the database's clock.
	Claimed State = 2
	// Waiting has failed, and is tried again at due.
	Waiting State = 3
	// Parked waits for a person.
	Parked State = 4
	// InDoubt waits for a person to say whether it had its effect.
	InDoubt State = 5
)

// Never is the due time of a row that waits for a person.
const Never = math.MaxInt64

// Stage is what is left to do for a row.
type Stage int64

const (
	// StageApply has not been committed. It is claimed from Ready.
	StageApply Stage = 0
	// StageAfter has only work outside the database left. It is claimed from Owed.
	StageAfter Stage = 1
	// StageNone has nothing left, but was committed in a way that a person should know of.
	StageNone Stage = 2
)

// SuspectCrashes is the count of crashes from which a row is suspected of causing them.
const SuspectCrashes = 2

// Row is a row of the queue.
type Row struct {
	// ID is never given out twice, not even by a standby or a restored copy.
	ID, Account, Received int64
	Stage                 Stage
	// Attempts counts failures of its own, and Outages those of the database or a vendor.
	Attempts, Outages int
	// Crashes counts the owners that died holding it. From SuspectCrashes on, it counts
	// only those that died while its handlers ran.
	Crashes int
	// FailingSince is its first failure of its own, and Began when its After first began. Either may be 0.
	FailingSince, Began int64
	// Needs names a handler that a replica must have to claim it.
	Needs                     string
	Ref, EventID, Type, Trace string
	// Refusal is why a replica of schema version 1, which sets no state, parked it on arrival.
	Refusal string
	// Note is what applying it left for After.
	Note, Payload []byte
}

// RowColumns are those that [Row.Fields] scans.
const RowColumns = `id, account, received, stage, attempts, outages, crashes, failing_since, began, needs, ref, event_id, type, trace,
	CASE attempts + outages WHEN 0 THEN reason ELSE '' END, note, payload`

// Fields returns the places to scan [RowColumns] into.
func (r *Row) Fields() []any {
	return []any{
		&r.ID, &r.Account, &r.Received, (*int64)(&r.Stage), &r.Attempts, &r.Outages, &r.Crashes, &r.FailingSince, &r.Began,
		&r.Needs, &r.Ref, &r.EventID, &r.Type, &r.Trace, &r.Refusal, &r.Note, &r.Payload,
	}
}

// A ref is what makes two events the same. Its first letter says what follows.
const (
	// ClashRefs is an event whose sequence belongs to another.
	ClashRefs = "c"
	// EndedRefs is an event whose handler committed and then failed.
	EndedRefs = "e"
	// HashRefs is the hash of a body that has no readable id.
	HashRefs = "h"
	// IDRefs is an event id.
	IDRefs = "i"
	// SequenceRefs is a sequence, padded so that it sorts.
	SequenceRefs = "s"
	// TaskRefs is work that the SDK made itself, which is neither deduplicated nor remembered.
	TaskRefs = "t"
)

// IsTask reports whether ref is a task's.
func IsTask(ref string) bool { return strings.HasPrefix(ref, TaskRefs) }

// SequenceRef returns the ref of the event with this sequence.
func SequenceRef(sequence int64) string {
	digits := strconv.FormatInt(sequence, 10)
	return SequenceRefs + "0000000000000000000"[len(digits):] + digits
}

// SequenceOf returns the sequence in a ref, or 0.
func SequenceOf(ref string) int64 {
	digits, ok := strings.CutPrefix(ref, SequenceRefs)
	if !ok {
		return 0
	}
	sequence, _ := strconv.ParseInt(digits, 10, 64)
	return sequence
}
