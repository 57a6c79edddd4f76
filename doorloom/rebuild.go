package doorloom

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// RebuildOptions shapes one [Receiver.Rebuild].
type RebuildOptions struct {
	// Types are the types of event to hand over, such as "rates.changed". The
	// default is each known type that this receiver has a handler for.
	Types []string
	// OnUnlisted is called with each thing that cannot be rebuilt.
	OnUnlisted func(Unlisted)
}

// Unlisted is a booking, a property or a run of nights whose newest event
// Doorloom no longer lists. [Client.Sync] has its state sent as a new event.
type Unlisted struct {
	// Type and Sequence are those of that event.
	Type     string
	Sequence int64
	// BookingID is set for a booking, and PropertyID for all else.
	BookingID, PropertyID int64
	// Window is zero unless the type covers nights.
	Window Window
}

// RebuildResult counts the events that a rebuild queued, and each [Unlisted].
type RebuildResult struct{ Queued, Unlisted int }

// Rebuild queues the newest event of each night, booking and property for the
// handlers again, as after a handler's bug. Run or Drain applies them beside live
// events. Nothing goes back to an older state, and After does not run for them.
//
// It first catches up. An event that is still to be applied is left to do so as
// usual, so retry those that are parked. If it fails, call it again.
func (r *Receiver) Rebuild(ctx context.Context, account string, opts RebuildOptions) (RebuildResult, error) {
	b := rebuild{opts: opts}
	var err error
	if b.opts.Types, err = r.cfg.rebuildable(opts.Types); err != nil {
		return RebuildResult{}, fmt.Errorf("doorloom: rebuild: %w", err)
	}
	err = r.exclusively(ctx, "rebuild", account, func(ctx context.Context, s *source, catchUp *inbox.CatchUp) error {
		b.source, b.catchUp = s, catchUp
		return b.run(ctx)
	})
	return b.result, err
}

// rebuildable checks the types that were asked for, or returns the default.
func (cfg *ReceiverConfig) rebuildable(asked []string) (handled []string, err error) {
	for eventType, h := range cfg.typedHandlers() {
		if h.handle != nil || cfg.OnOther != nil {
			handled = append(handled, eventType)
		}
	}
	for _, eventType := range asked {
		if !slices.Contains(handled, eventType) {
			return nil, fmt.Errorf("%.100q is not a known type of event with a handler", eventType)
		}
	}
	if len(asked) > 0 {
		return asked, nil
	}
	return handled, nil
}

type rebuild struct {
	*source
	catchUp *inbox.CatchUp
	opts    RebuildOptions
	result  RebuildResult
	// through is the cursor. Later events are live ones, and so are those in unapplied.
	through   int64
	unapplied []int64
	listed    Cursor
}

func (b *rebuild) run(ctx context.Context) error {
	if err := b.CatchUp(ctx, b.catchUp); err != nil {
		return err
	}
	saved, err := b.loadProgress(b.catchUp.Progress)
	if err != nil {
		return err
	}
	b.through = saved.Cursor
	if b.unapplied, err = b.account.Store.Unapplied(ctx, b.account.ID); err != nil {
		return err
	}
	for page := (eventPage{more: true}); page.more && page.next < b.through; {
		if err := b.account.Paused(); err != nil {
			return err
		}
		if page, err = b.client.Events.page(ctx, page.next, nil); err != nil {
			return err
		}
		if err := b.queue(ctx, page.events); err != nil {
			return err
		}
	}
	if err := b.findUnlisted(ctx); err != nil {
		return err
	}
	if b.result.Unlisted > 0 {
		b.account.Log.Warn("some state could not be rebuilt, since its events are no longer listed; Client.Sync sends it again", "count", b.result.Unlisted)
	}
	return nil
}

// queue passes over the events that newer ones have wholly replaced.
func (b *rebuild) queue(ctx context.Context, events [][]byte) error {
	var tasks []*task
	var keys []string
	for _, raw := range events {
		event, err := b.wire.parseEvent(raw, b.account.Name)
		if err != nil {
			continue // A catch-up parks it. If it was ever applied, it counts as unlisted.
		}
		meta := event.Meta()
		b.listed.Observe(meta.Sequence)
		_, live := slices.BinarySearch(b.unapplied, meta.Sequence)
		if !live && meta.Sequence <= b.through && slices.Contains(b.opts.Types, meta.Type) {
			t := b.newTask(event, true)
			tasks, keys = append(tasks, t), append(keys, t.keys...)
		}
	}
	slices.Sort(keys)
	marks, err := b.account.Marks(ctx, slices.Compact(keys))
	if err != nil {
		return err
	}
	var items []inbox.Item
	for _, t := range tasks {
		if meta := t.event.Meta(); !t.Pointless(inbox.Txn{Marks: marks, Changed: map[string]bool{}}) {
			items = append(items, inbox.Item{Identity: inbox.Identity{Type: meta.Type}, Payload: meta.Raw, TaskKey: fmt.Sprint(meta.Sequence)})
		}
	}
	if err := b.catchUp.Queue(ctx, items, b.catchUp.Progress, true); err != nil {
		return err
	}
	b.result.Queued += len(items)
	return nil
}

// findUnlisted reports the marks whose sequence the listing did not have.
func (b *rebuild) findUnlisted(ctx context.Context) error {
	for _, folder := range []string{"booking", "property"} {
		for mark, err := range b.account.ScanMarks(ctx, folder) {
			if err != nil {
				return err
			}
			scopes, err := scopesOf(mark.Key, mark.Data)
			if err != nil {
				return err
			}
			for _, scope := range scopes {
				b.reportIfUnlisted(scope)
			}
		}
	}
	return nil
}

func (b *rebuild) reportIfUnlisted(u Unlisted) {
	if u.Sequence > b.through || b.listed.has(u.Sequence) || !slices.Contains(b.opts.Types, u.Type) {
		return
	}
	b.result.Unlisted++
	if b.opts.OnUnlisted != nil {
		b.opts.OnUnlisted(u)
	}
}

// has reports whether a sequence was observed or passed. It is true of 0.
func (c *Cursor) has(sequence int64) bool {
	i, _ := slices.BinarySearchFunc(c.Ahead, sequence, func(run [2]int64, n int64) int { return cmp.Compare(run[1], n) })
	return sequence <= c.Position || (i < len(c.Ahead) && c.Ahead[i][0] <= sequence)
}

// scopesOf returns what stored marks stand for. Their key is booking/ID,
// property/ID/TYPE or property/ID/TYPE/MONTH.
func scopesOf(key string, data []byte) ([]Unlisted, error) {
	parts := strings.Split(key, "/")
	id, err := strconv.ParseInt(parts[1], 10, 64)
	if err != nil {
		return nil, err
	}
	scope := Unlisted{Type: "booking.changed", BookingID: id}
	if len(parts) > 2 {
		scope = Unlisted{Type: parts[2], PropertyID: id}
	}
	switch scope.Type {
	case "booking.changed", "inventory.changed", "property.changed":
		var marks Marks
		err = wire.Load(data, &marks)
		scope.Sequence = marks.Sequence
		return []Unlisted{scope}, err
	case "availability.changed", "rates.changed", "restrictions.changed":
		if len(parts) == 4 {
			return runsOf(scope, parts[3], data)
		}
	}
	return nil, nil
}

// runsOf returns a month's runs of nights that one event has set.
func runsOf(scope Unlisted, month string, data []byte) (runs []Unlisted, err error) {
	first, err := time.Parse(monthLayout, month)
	if err != nil {
		return nil, err
	}
	var sequences monthMarks
	if err := wire.Load(data, &sequences); err != nil {
		return nil, err
	}
	for i, sequence := range sequences {
		night := DateOf(first).AddDays(i)
		if i == 0 || sequence != scope.Sequence {
			scope.Sequence, scope.Window.From = sequence, night
			runs = append(runs, scope)
		}
		runs[len(runs)-1].Window.To = night
	}
	return runs, nil
}
