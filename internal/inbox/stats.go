package inbox

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// Sequenced is a Source whose events have sequences.
type Sequenced interface {
	// Position returns the sequence up to which nothing is missing, and how many below it
	// were never listed. Highest is the highest that is stored.
	Position(ctx context.Context, progress string, highest int64) (cursor, missed int64, err error)
}

// Stats implements [kit.Operator].
func (in *Inbox) Stats(ctx context.Context) ([]kit.Stats, error) {
	filter, err := in.filter(ctx, kit.Filter{})
	if err != nil {
		return nil, err
	}
	rows, err := in.set.Store.Accounts(ctx, filter.Accounts)
	if err != nil {
		return nil, err
	}
	counted, err := in.set.Store.Tallies(ctx, filter.Accounts)
	if err != nil {
		return nil, err
	}
	tallies := make(map[int64]store.Tally, len(counted))
	for _, t := range counted {
		tallies[t.Account] = t
	}
	all := make([]kit.Stats, 0, len(rows))
	for _, row := range rows {
		a, t := in.set.WithID(row.ID), tallies[row.ID]
		if a == nil {
			continue
		}
		s := kit.Stats{
			Account: a.Name, Pending: t.Pending, Failing: t.Failing, Parked: t.Parked, InDoubt: t.InDoubt,
			SignatureFailures: a.SignatureFailures.Load(), CatchUpError: row.Failure,
		}
		if t.Pending > 0 {
			s.OldestPending = max(a.Clock.Now().Sub(time.UnixMicro(t.Oldest)), 0)
		}
		if row.Recovered != 0 {
			s.LastCatchUp = time.UnixMicro(row.Recovered).UTC()
		}
		if source, ok := a.Source().(Sequenced); ok {
			if s.Cursor, s.Missed, err = source.Position(ctx, row.Progress, row.Highest); err != nil {
				return nil, err
			}
			s.CursorLag = max(row.Highest-s.Cursor, 0)
		}
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b kit.Stats) int { return cmp.Compare(a.Account, b.Account) })
	return all, nil
}
