package doorloom

import (
	"context"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// progress is what is stored of an account's catch-up. The sequences beyond the
// cursor are not part of it: the stored events are their record.
type progress struct {
	Cursor int64 `json:"cursor"`
	Missed int64 `json:"missed,omitzero"`
}

func (s *source) loadProgress(stored string) (saved progress, err error) {
	err = wire.Load([]byte(stored), &saved)
	saved.Cursor = max(saved.Cursor, s.startAfter)
	return saved, err
}

// CatchUp lists events from the cursor, and moves it with each page that it stores.
func (s *source) CatchUp(ctx context.Context, r *inbox.CatchUp) error {
	saved, err := s.loadProgress(r.Progress)
	if err != nil {
		return err
	}
	cursor := Cursor{Position: saved.Cursor}
	store := func(items []inbox.Item) error {
		saved.Cursor = cursor.Position
		data, err := wire.Save(&saved)
		if err != nil {
			return err
		}
		return r.Queue(ctx, items, string(data), false)
	}
	if err := s.observeStored(ctx, &cursor, 0); err != nil {
		return err
	}
	if s.client == nil || (r.OnlyGap && cursor.Highest <= cursor.Position) {
		if err := store(nil); err != nil {
			return err
		}
		return inbox.ErrNotNeeded
	}
	for more := true; more; {
		if err := r.Paused(); err != nil {
			return err
		}
		from := cursor.Position
		page, err := s.client.Events.page(ctx, from, nil)
		if err != nil {
			return err
		}
		items := observePage(&cursor, &page)
		if err := s.observeStored(ctx, &cursor, page.next); err != nil {
			return err
		}
		missed := cursor.Pass(page.next)
		saved.Missed += missed
		if err := store(items); err != nil {
			return err
		}
		more = page.more
		if missed > 0 {
			r.Log.Warn("the listing has no event for some sequences. If they were superseded, nothing is lost; "+
				"if they expired, Client.Sync (POST /sync, once in 24 hours) sends the whole state again",
				"count", missed, "after", from, "through", page.next)
		}
	}
	return nil
}

// observePage also raises the page's next to its last event.
func observePage(cursor *Cursor, page *eventPage) []inbox.Item {
	items := make([]inbox.Item, 0, len(page.events))
	for _, raw := range page.events {
		if id := identify(raw); !id.Ignore {
			cursor.Observe(id.Sequence)
			items, page.next = append(items, inbox.Item{Identity: id, Payload: raw}), max(page.next, id.Sequence)
		}
	}
	return items
}

// observeStored shows the cursor the stored sequences up to through, and from
// there up to the first one beyond a gap.
func (s *source) observeStored(ctx context.Context, cursor *Cursor, through int64) error {
	for sequence, err := range s.account.Sequences(ctx, cursor.Position) {
		if err != nil {
			return err
		}
		cursor.Observe(sequence)
		if sequence > max(through, cursor.Position) {
			break
		}
	}
	return nil
}

// Position implements [inbox.Sequenced].
func (s *source) Position(ctx context.Context, stored string, highest int64) (position, missed int64, err error) {
	saved, err := s.loadProgress(stored)
	cursor := Cursor{Position: saved.Cursor}
	if err == nil && highest > cursor.Position {
		err = s.observeStored(ctx, &cursor, 0)
	}
	return cursor.Position, saved.Missed, err
}
