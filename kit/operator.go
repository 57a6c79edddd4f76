package kit

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Operator answers for, and repairs, the events of a receiver or the writes of an
// outbox. It sees what all replicas have stored, of the accounts that this one serves.
type Operator interface {
	// Name is, for example, "doorloom receiver" or "doolae outbox".
	Name() string
	// Stats returns each account's state, in order of name.
	Stats(ctx context.Context) ([]Stats, error)

	// Lookup returns the events with this event id, or the writes with this ID, finished
	// or not, for the retention. An empty account means any. An unknown id gives none.
	Lookup(ctx context.Context, account, id string) ([]Item, error)
	// List returns up to limit (at most 1,000) items that match f, oldest first. For the
	// next page, give the last one's ID as after. An item has its Body only if f has an ID.
	List(ctx context.Context, f Filter, after int64, limit int) ([]Item, error)
	// Causes groups the items that match f by why they failed: the 100 largest groups, in order.
	Causes(ctx context.Context, f Filter) ([]Cause, error)
	// Count returns how many items match f, and so how many a bulk action would change.
	Count(ctx context.Context, f Filter) (int64, error)

	// RetryAll makes the parked or failing items that match f due now, and returns their
	// number. It never releases one that is in doubt: asked to, it returns [ErrInDoubt].
	RetryAll(ctx context.Context, f Filter) (int64, error)
	// DiscardAll ends the parked, failing or in-doubt items that match f with no further
	// effect, and returns their number. A repeat of a discarded event is still a duplicate.
	DiscardAll(ctx context.Context, f Filter) (int64, error)
	// Resolve settles the items in doubt that match f, whatever its State, and returns their
	// number. If happened is set they end as sent or applied; otherwise they run again.
	Resolve(ctx context.Context, f Filter, happened bool) (int64, error)

	// Parked yields the items that are parked or in doubt, oldest first. The loop may
	// retry or discard them.
	Parked(ctx context.Context) iter.Seq2[ParkedEvent, error]
	// Retry queues one parked item again. An event is ordered afresh, so it undoes nothing
	// newer. It returns [ErrNotParked], or [ErrInDoubt] for one that is in doubt.
	Retry(ctx context.Context, id int64) error
	// Discard ends one item that is parked or in doubt, or returns [ErrNotParked].
	Discard(ctx context.Context, id int64) error

	// Erase deletes all that the SDK stores of an account, which need not have been added
	// here. Every replica stops serving it, and its name can then be added as new. If it
	// fails, call it again. Your own tables are yours to clear.
	Erase(ctx context.Context, account string) error
}

var (
	// ErrNotParked is an id that names no parked event or write of the accounts served.
	ErrNotParked = errors.New("no such parked event or write")
	// ErrInDoubt refuses to retry what may already have happened.
	ErrInDoubt = errors.New("it is in doubt: find out whether it happened, and call Resolve")
)

// State is where an event or a write stands.
type State string

// The states of what is not finished.
const (
	// StatePending is waiting for its turn, or under way.
	StatePending State = "pending"
	// StateFailing has failed, and will be tried again by itself.
	StateFailing State = "failing"
	// StateParked is no longer tried, until a person retries or discards it.
	StateParked State = "parked"
	// StateInDoubt may have had its effect, and can no longer be repeated safely.
	StateInDoubt State = "in doubt"
)

// The states of what is finished.
const (
	// StateApplied is an event whose handlers' change was committed.
	StateApplied State = "applied"
	// StateStale is an event that something newer had replaced.
	StateStale State = "stale"
	// StateUnhandled is an event for which no replica had a handler.
	StateUnhandled State = "unhandled"
	// StateSent is a write that the vendor carried out.
	StateSent State = "sent"
	// StateRefused is a write that the vendor turned down.
	StateRefused State = "refused"
	// StateDiscarded was ended by a person.
	StateDiscarded State = "discarded"
	// StateFinished is an event that was applied, stale or discarded under schema version 1, which did not keep which.
	StateFinished State = "finished"
)

// NoID is the ID of an [Item] that is finished. As a [Filter]'s it matches nothing, where 0 would match all.
const NoID = -1

// Item is an event or a write.
type Item struct {
	// ID is for Retry, Discard and [Filter]. Once the item is finished it is [NoID].
	ID      int64
	Account string
	// Ref is the vendor's id of the event, or your ID of the write. For work on a BIRP
	// record that no event asked for, it is the record's id. It is empty if there is none.
	Ref string
	// Type is the event's type, or the write's method and route.
	Type  string
	State State
	// Reason is why it last failed, if it did, and Attempts how often it has.
	Reason   string
	Attempts int
	// Committed reports that only After or OnResult is left to do.
	Committed bool
	// CreatedAt is when it was received or queued. NextAt is when a failing item is tried
	// again, and FinishedAt when a finished one ended; otherwise they are zero.
	CreatedAt, NextAt, FinishedAt time.Time
	// Body is the payload, until the item is finished. It may hold personal data.
	Body []byte `json:"-"`
}

// Filter selects among the items that are not finished. A zero field matches any,
// except that a zero State means [StateParked] unless ID is set. That leaves out what
// is in doubt, which [Stats.Parked] includes.
type Filter struct {
	State State
	ID    int64
	// Account and Type match exactly.
	Account, Type string
	// Reason matches the items whose reason contains it.
	Reason string
	// Cause matches one group of [Operator.Causes], by its Text.
	Cause string
	// Since and Until bound CreatedAt. Since is inclusive, and Until is not.
	Since, Until time.Time
}

// Cause is a group of items that failed alike.
type Cause struct {
	// Text is their reason, with the ids and quoted values that differ left out.
	Text  string
	Count int64
	// Oldest is the earliest CreatedAt among them.
	Oldest time.Time
}

// ParkedEvent is an event, or a write, that is no longer tried.
type ParkedEvent struct {
	// ID is for Retry and Discard.
	ID      int64
	Account string
	// EventID is the vendor's id of the event, if it has one, or your ID of the write.
	EventID    string
	Reason     string
	Attempts   int
	ReceivedAt time.Time
	// Committed reports that its change is committed, and only After or OnResult failed.
	Committed bool
	// InDoubt reports that it needs [Operator.Resolve], not a retry.
	InDoubt bool
	// Body is as received or queued. It may hold personal data.
	Body []byte
}

// Stats is the state of one account, across all replicas unless a field says otherwise.
type Stats struct {
	Account string `json:"account"`
	// Pending counts what is neither finished nor parked, and OldestPending is the age of the oldest.
	Pending       int64         `json:"pending"`
	OldestPending time.Duration `json:"oldest_pending_ns"`
	// Failing counts those of the Pending that have failed, and will be tried again.
	Failing int64 `json:"failing"`
	// Parked counts what waits for a person, and InDoubt those of them that may have had their effect.
	Parked  int64 `json:"parked"`
	InDoubt int64 `json:"in_doubt"`

	// SignatureFailures counts the deliveries that this process has refused with 401.
	SignatureFailures int64 `json:"signature_failures"`
	// LastCatchUp is when a receiver's catch-up last succeeded, and CatchUpError why the latest failed, if it did.
	LastCatchUp  time.Time `json:"last_catch_up,omitzero"`
	CatchUpError string    `json:"catch_up_error,omitzero"`

	// Cursor is the Doorloom sequence up to which nothing is missing, and CursorLag how
	// far the highest sequence seen is beyond it.
	Cursor    int64 `json:"cursor"`
	CursorLag int64 `json:"cursor_lag"`
	// Missed counts the Doorloom sequences that the listing passed without an event.
	Missed int64 `json:"missed"`

	// Outage is why an outbox is holding the account's writes back, if it is.
	Outage string `json:"outage,omitzero"`
}
