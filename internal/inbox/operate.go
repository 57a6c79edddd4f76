package inbox

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

// Stats is the state of one account.
type Stats struct {
	Account           string        `json:"account"`
	Pending           int64         `json:"pending"`
	OldestPending     time.Duration `json:"oldest_pending_ns"`
	Parked            int64         `json:"parked"`
	SignatureFailures int64         `json:"signature_failures"`
	LastCatchUp       time.Time     `json:"last_catch_up,omitzero"`
	CatchUpError      string        `json:"catch_up_error,omitzero"`
	Cursor            int64         `json:"cursor"`
	CursorLag         int64         `json:"cursor_lag"`
	Missed            int64         `json:"missed"`
}

// Sequenced is a Source whose events have sequences.
type Sequenced interface {
	// Position returns the sequence up to which nothing is missing, and how many
	// below it were never listed. Highest is the highest that is stored.
	Position(ctx context.Context, progress string, highest int64) (cursor, missed int64, err error)
}

// Stats returns each account's state, in order of name.
func (in *Inbox) Stats(ctx context.Context) ([]Stats, error) {
	tallies, err := in.store.Tallies(ctx, in.accountIDs())
	if err != nil {
		return nil, err
	}
	all := make([]Stats, 0, len(tallies))
	for _, t := range tallies {
		a := in.accountByID(t.ID)
		if a == nil {
			continue
		}
		s := Stats{Account: a.Name, Pending: t.Pending, Parked: t.Parked, SignatureFailures: a.signatureFailures.Load(), CatchUpError: t.Failure}
		if t.Pending > 0 {
			s.OldestPending = max(in.Now().Sub(time.UnixMicro(t.Oldest)), 0)
		}
		if t.Recovered != 0 {
			s.LastCatchUp = time.UnixMicro(t.Recovered).UTC()
		}
		if source, ok := a.Source().(Sequenced); ok {
			if s.Cursor, s.Missed, err = source.Position(ctx, t.Progress, t.Highest); err != nil {
				return nil, err
			}
			s.CursorLag = max(t.Highest-s.Cursor, 0)
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b Stats) int { return cmp.Compare(a.Account, b.Account) })
	return all, nil
}

// ParkedEvent is an event that is no longer tried.
type ParkedEvent struct {
	ID         int64
	Account    string
	EventID    string
	Reason     string
	Attempts   int
	ReceivedAt time.Time
	Committed  bool
	Body       []byte
}

// ErrNotParked is an id that names no parked event of the inbox's accounts.
var ErrNotParked = errors.New("no such parked event")

// Parked yields the parked events, oldest first.
func (in *Inbox) Parked(ctx context.Context) iter.Seq2[ParkedEvent, error] {
	const step = 32 // each has its payload
	return scan(ParkedEvent{}, step, func(last ParkedEvent) ([]ParkedEvent, error) {
		names, ids := map[int64]string{}, []int64{}
		for _, a := range in.accounts() {
			names[a.id], ids = a.Name, append(ids, a.id)
		}
		rows, err := in.store.Parked(ctx, ids, last.ID, step)
		events := make([]ParkedEvent, len(rows))
		for i, row := range rows {
			events[i] = parkedEvent(row, names[row.Account])
		}
		return events, err
	})
}

func parkedEvent(row store.Failed, account string) ParkedEvent {
	return ParkedEvent{
		ID: row.ID, Account: account, EventID: row.EventID, Reason: row.Reason, Attempts: row.Attempts,
		ReceivedAt: time.UnixMicro(row.Received).UTC(), Committed: row.Stage > 0, Body: row.Payload,
	}
}

// Retry queues a parked event again, with all its attempts.
func (in *Inbox) Retry(ctx context.Context, id int64) error {
	n, err := in.store.Unpark(ctx, in.accountIDs(), []int64{id}, in.now())
	if err == nil && n == 0 {
		return ErrNotParked
	}
	in.pollSoon()
	return err
}

// Discard ends a parked event without applying it.
func (in *Inbox) Discard(ctx context.Context, id int64) error {
	found, err := in.store.Discard(ctx, in.accountIDs(), id, in.now())
	if err == nil && !found {
		return ErrNotParked
	}
	return err
}
