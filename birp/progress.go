package birp

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// overlap is how far back of the newest row a quick listing starts, for changes
// that BIRP commits later than it stamps them.
const overlap = 5 * time.Minute

// progress is what is stored of an account's reconciles.
type progress map[Resource]checkpoint

type checkpoint struct {
	// Since is the updated_since of the next quick listing, in BIRP's time.
	Since time.Time `json:"since,omitzero"`
	// Full is when the last complete listing began, in ours.
	Full time.Time `json:"full,omitzero"`
	// Repeat is set while the next listing covers the same rows as the last.
	Repeat bool `json:"repeat,omitzero"`
	// CutOff is where a listing that has not ended stands.
	CutOff *position `json:"cut_off,omitzero"`
}

// position is how far one listing has come.
type position struct {
	// Since is its updated_since, or zero if it is full.
	Since time.Time `json:"since,omitzero"`
	Began time.Time `json:"began"`
	// Next is the query of its next page.
	Next url.Values `json:"next,omitzero"`
	// Newest is the latest updated_at among its rows, and Changed whether any differed.
	Newest  time.Time `json:"newest,omitzero"`
	Changed bool      `json:"changed,omitzero"`
}

func (c checkpoint) listedBefore() bool { return c.Repeat || !c.Full.IsZero() || !c.Since.IsZero() }

// after returns the checkpoint that follows a listing which has ended at p.
//
// If BIRP pages by offset, a row that moves makes a listing skip another. So one
// that had several pages and found something is made once more.
func (c checkpoint) after(p position, paged, complete bool, now time.Time) checkpoint {
	next := checkpoint{Since: c.Since, Full: c.Full, Repeat: paged && p.Changed && !c.Repeat}
	if next.Repeat {
		return next
	}
	if complete {
		next.Full = p.Began
	}
	if !p.Newest.IsZero() {
		// A time in the future would hide every change until then.
		newest := p.Newest
		if newest.After(now) {
			newest = now
		}
		// A row may have changed behind the listing for as long as it ran.
		next.Since = newest.Add(-now.Sub(p.Began) - overlap).UTC()
	}
	return next
}

func loadProgress(r *inbox.CatchUp) (progress, error) {
	p := progress{}
	return p, wire.Load([]byte(r.Progress), &p)
}

func (p progress) save(ctx context.Context, r *inbox.CatchUp, items []inbox.Item, revive bool) error {
	data, err := wire.Save(&p)
	if err != nil {
		return err
	}
	return r.Queue(ctx, items, string(data), revive)
}

// listingMemory keeps the rows seen by the listings that were cut off in this process. Without
// them, a full listing that is never made in one run would never find a deletion.
type listingMemory struct{ sync.Map }

type listingID struct {
	account  int64
	resource Resource
}

type rememberedListing struct {
	at   position
	rows *rowsSeen
}

func (l *listing) remember() {
	if l.remembers && l.complete() && len(l.listed) > 0 {
		l.memory.Store(listingID{l.account.ID, l.resource}, rememberedListing{l.at, l.rowsSeen})
	}
}

// recall takes up the remembered rows, unless another replica has gone on with the listing since.
func (l *listing) recall() {
	if !l.remembers {
		return
	}
	value, _ := l.memory.LoadAndDelete(listingID{l.account.ID, l.resource})
	if kept, ok := value.(rememberedListing); ok && kept.at.Began.Equal(l.at.Began) && kept.at.Next.Encode() == l.at.Next.Encode() {
		l.rowsSeen = kept.rows
	}
}
