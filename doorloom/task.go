package doorloom

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// task applies one event. Its Marks are stored in pieces, the nights of each
// month apart, so that an event costs the same however long the history.
type task struct {
	cfg   *ReceiverConfig
	event Event
	// handle is nil if no handler takes the event.
	handle handleFunc
	// keys has the OrderKey, and then the key of each month in months.
	keys   []string
	months []Window
}

type handleFunc = func(context.Context, *sql.Tx, Event) error

func newTask(cfg *ReceiverConfig, event Event) *task {
	t := &task{cfg: cfg, event: event, handle: cfg.handlerFor(event)}
	key := OrderKey(event)
	if key == "" || (t.handle == nil && cfg.After == nil) {
		return t
	}
	t.keys = []string{key}
	switch event.(type) {
	case AvailabilityChanged, RatesChanged, RestrictionsChanged:
		window := event.Meta().Window
		for day := window.From; day.Compare(window.To) <= 0; day = t.months[len(t.months)-1].To.AddDays(1) {
			start := day.In(time.UTC)
			start = start.AddDate(0, 0, 1-start.Day())
			t.keys = append(t.keys, key+start.Format("/2006-01"))
			t.months = append(t.months, Window{DateOf(start), DateOf(start.AddDate(0, 1, -1))})
		}
	}
	return t
}

func (cfg *ReceiverConfig) handlerFor(event Event) handleFunc {
	switch event.(type) {
	case AvailabilityChanged:
		return typedOr(cfg.OnAvailability, cfg.OnOther)
	case RatesChanged:
		return typedOr(cfg.OnRates, cfg.OnOther)
	case RestrictionsChanged:
		return typedOr(cfg.OnRestrictions, cfg.OnOther)
	case InventoryChanged:
		return typedOr(cfg.OnInventory, cfg.OnOther)
	case PropertyChanged:
		return typedOr(cfg.OnProperty, cfg.OnOther)
	case BookingChanged:
		return typedOr(cfg.OnBooking, cfg.OnOther)
	case Ping:
		return nil
	}
	return cfg.OnOther
}

func typedOr[E Event](typed func(context.Context, *sql.Tx, E) error, other handleFunc) handleFunc {
	if typed == nil {
		return other
	}
	return func(ctx context.Context, tx *sql.Tx, e Event) error { return typed(ctx, tx, e.(E)) }
}

func (t *task) Keys() []string { return t.keys }

func (t *task) Decide(txn inbox.Txn) (inbox.Decision, error) {
	parts, err := t.admit(txn)
	_, ping := t.event.(Ping)
	switch {
	case len(parts) == 0:
		return inbox.Decision{Outcome: kit.StateStale}, err
	case ping || (t.handle == nil && t.cfg.After == nil):
		return inbox.Decision{Outcome: kit.StateUnhandled}, err
	}
	d := inbox.Decision{Outcome: kit.StateApplied}
	if t.cfg.After != nil {
		d.After = "After"
	}
	if t.handle != nil {
		d.Handle = func(ctx context.Context, tx *sql.Tx) (err error) {
			for i := 0; err == nil && i < len(parts); i++ {
				err = t.handle(ctx, tx, ownCopy(parts[i]))
			}
			return err
		}
	}
	return d, err
}

// handlerNames lists the handlers that are set, as other replicas are told of them.
func (cfg *ReceiverConfig) handlerNames() (names []string) {
	for name, set := range map[string]bool{
		"OnAvailability": cfg.OnAvailability != nil, "OnRates": cfg.OnRates != nil, "OnRestrictions": cfg.OnRestrictions != nil,
		"OnInventory": cfg.OnInventory != nil, "OnProperty": cfg.OnProperty != nil, "OnBooking": cfg.OnBooking != nil,
		"OnOther": cfg.OnOther != nil, "After": cfg.After != nil,
	} {
		if set {
			names = append(names, name)
		}
	}
	return names
}

// ownCopy lets a handler sort or filter the event's lists in place, although
// the event may be run again.
func ownCopy(event Event) Event {
	switch e := event.(type) {
	case AvailabilityChanged:
		e.Dates, e.Units = slices.Clone(e.Dates), slices.Clone(e.Units)
		return e
	case RatesChanged:
		e.Dates = slices.Clone(e.Dates)
		return e
	case RestrictionsChanged:
		e.Dates = slices.Clone(e.Dates)
		return e
	case InventoryChanged:
		e.Units = slices.Clone(e.Units)
		return e
	}
	return event
}

func (t *task) After(ctx context.Context, _ []byte) error { return t.cfg.After(ctx, t.event) }

// admit runs the event through its stored Marks.
func (t *task) admit(txn inbox.Txn) ([]Event, error) {
	if len(t.keys) == 0 {
		return []Event{t.event}, nil
	}
	var marks Marks
	if err := wire.Load(txn.Get(t.keys[0]), &marks); err != nil {
		return nil, err
	}
	// Each month is stored as the sequences of its nights, in order.
	window, stored := t.event.Meta().Window, make([][31]int64, len(t.months))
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
