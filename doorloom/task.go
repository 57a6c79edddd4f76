package doorloom

import (
	"context"
	"database/sql"
	"math"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// monthLayout ends the key of a month's marks.
const monthLayout = "2006-01"

// task applies one event. Its Marks are stored in pieces, the nights of each
// month apart, so that an event costs the same however long the history.
type task struct {
	source *source
	event  Event
	// again is set for a rebuild, which hands over what the event has already applied, and runs no After.
	again bool
	// keys has the OrderKey, and then the key of each month in months.
	keys   []string
	months []Window
}

func (s *source) newTask(event Event, again bool) *task {
	t := &task{source: s, event: event, again: again}
	key := OrderKey(event)
	if key == "" {
		return t
	}
	t.keys = []string{key}
	switch event.(type) {
	case AvailabilityChanged, RatesChanged, RestrictionsChanged:
		window := event.Meta().Window
		for day := window.From; day.Compare(window.To) <= 0; day = t.months[len(t.months)-1].To.AddDays(1) {
			start := day.In(time.UTC)
			start = start.AddDate(0, 0, 1-start.Day())
			t.keys = append(t.keys, key+"/"+start.Format(monthLayout))
			t.months = append(t.months, Window{DateOf(start), DateOf(start.AddDate(0, 1, -1))})
		}
	}
	return t
}

func (t *task) Keys() []string { return t.keys }

func (t *task) Decide(txn inbox.Txn) (inbox.Decision, error) {
	_, ping := t.event.(Ping)
	h := t.source.handlerFor(t.event.Meta().Type, txn)
	owesAfter := !t.again && (t.source.cfg.After != nil || txn.Wanted(afterName))
	switch {
	case ping || (h.name == "" && !owesAfter):
		return inbox.Decision{Outcome: kit.StateUnhandled}, nil
	case h.name != "" && h.handle == nil:
		return inbox.Decision{LeaveTo: h.name}, nil
	}
	parts, err := t.admit(txn)
	if err != nil || len(parts) == 0 {
		return inbox.Decision{Outcome: kit.StateStale}, err
	}
	d := inbox.Decision{Outcome: kit.StateApplied}
	if h.handle != nil {
		d.Handle = func(ctx context.Context, tx *sql.Tx) error {
			return eachPart(parts, func(e Event) error { return h.handle(ctx, tx, e) })
		}
	}
	if owesAfter {
		d.After = afterName
		d.Note, err = lateWindows(parts)
	}
	return d, err
}

// Pointless implements [account.Replaceable].
func (t *task) Pointless(txn inbox.Txn) bool {
	parts, err := t.admit(txn)
	return err == nil && len(parts) == 0
}

func eachPart(parts []Event, run func(Event) error) error {
	for _, part := range parts {
		if err := run(ownCopy(part)); err != nil {
			return err
		}
	}
	return nil
}

// lateWindows returns the note for After: the windows that applied, or nothing if the event was not late.
func lateWindows(parts []Event) ([]byte, error) {
	if !parts[0].Meta().Late {
		return nil, nil
	}
	windows := make([]Window, len(parts))
	for i, part := range parts {
		windows[i] = part.Meta().Window
	}
	return wire.Save(&windows)
}

func (t *task) After(ctx context.Context, note []byte) error {
	parts := []Event{t.event}
	if len(note) > 0 {
		var applied []Window
		if err := wire.Load(note, &applied); err != nil {
			return err
		}
		parts = narrow(t.event, applied)
	}
	return eachPart(parts, func(e Event) error { return t.source.cfg.After(ctx, e) })
}

// narrow returns the parts that a late event comes in when something newer has all its nights but these.
func narrow(event Event, windows []Window) []Event {
	marks := Marks{Sequence: math.MaxInt64, Nights: map[Date]int64{}}
	for night := range event.Meta().Window.Nights() {
		marks.Nights[night] = math.MaxInt64
	}
	for _, window := range windows {
		for night := range window.Nights() {
			delete(marks.Nights, night)
		}
	}
	return marks.Admit(event)
}

// monthMarks is the sequences of a month's nights, in order.
type monthMarks = [31]int64

// admit runs the event through its stored Marks.
func (t *task) admit(txn inbox.Txn) ([]Event, error) {
	if len(t.keys) == 0 {
		return []Event{t.event}, nil
	}
	var marks Marks
	if err := wire.Load(txn.Get(t.keys[0]), &marks); err != nil {
		return nil, err
	}
	window, stored := t.event.Meta().Window, make([]monthMarks, len(t.months))
	eachNight := func(visit func(night Date, sequence *int64)) {
		for i, month := range t.months {
			for night := range month.Nights() {
				if night.Compare(window.From) >= 0 && night.Compare(window.To) <= 0 {
					visit(night, &stored[i][night.Sub(month.From)])
				}
			}
		}
	}
	for i := range stored {
		if err := wire.Load(txn.Get(t.keys[i+1]), &stored[i]); err != nil {
			return nil, err
		}
	}
	if len(stored) > 0 {
		marks.Nights = make(map[Date]int64, window.To.Sub(window.From)+1)
		eachNight(func(night Date, sequence *int64) { marks.Nights[night] = *sequence })
	}
	if t.again {
		marks.unmark(t.event.Meta().Sequence)
	}

	parts := marks.Admit(t.event)
	if len(parts) == 0 {
		return nil, nil
	}

	eachNight(func(night Date, sequence *int64) { *sequence = marks.Nights[night] })
	for i := range stored {
		if err := inbox.Save(txn, t.keys[i+1], &stored[i]); err != nil {
			return nil, err
		}
	}
	marks.Nights = nil
	return parts, inbox.Save(txn, t.keys[0], &marks)
}

// unmark lets the event with this sequence be admitted again, wherever it is still the newest.
func (m *Marks) unmark(sequence int64) {
	if m.Sequence == sequence {
		m.Sequence--
	}
	if m.Unrevised == sequence {
		m.Unrevised--
	}
	for night, applied := range m.Nights {
		if applied == sequence {
			m.Nights[night]--
		}
	}
}
