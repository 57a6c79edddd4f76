package simulation

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

type doorloomSetup struct {
	Listing  doorloomtest.Listing
	PageSize int
}

type doorloomChange struct {
	Kind     string
	Property int64
	// From and Nights are a window or a stay, around the end of October.
	From, Nights int
	// Pick chooses a booking or an event, or is a number of units.
	Pick int
}

type doorloomHistory = history[doorloomSetup, doorloomChange]

func doorloomHistories(s scope) *rapid.Generator[doorloomHistory] {
	setup := func(t *rapid.T) doorloomSetup {
		return doorloomSetup{oneOf(t, doorloomtest.ListEmpty, doorloomtest.ListOmitted, doorloomtest.ListWhole), oneOf(t, 200, 1, 3)}
	}
	return histories(s, setup, func(t *rapid.T, n network) doorloomChange {
		kinds := []string{"rates", "book", "block", "rates", "move", "restrict", "cancel", "rename", "units", "redeliver", "dead-letter and redeliver"}
		if n.Loses {
			kinds = append(kinds, "dead-letter", "dead-letter")
		}
		return doorloomChange{oneOf(t, kinds...), oneOf[int64](t, 1, 1, 2), between(t, 0, 6), between(t, 1, 6), between(t, 0, 3)}
	})
}

type doorloomVendor struct {
	*doorloomtest.Server
	*stage
	changes int
	// announced has the names and unit lists that an event has carried.
	announced map[string]bool
}

func newDoorloomVendor(s *stage, setup doorloomSetup) *doorloomVendor {
	server := doorloomtest.NewServer(doorloomtest.Config{Clock: s.clock, PageSize: setup.PageSize, Superseded: setup.Listing, OnReply: s.onReply})
	v := &doorloomVendor{Server: server, stage: s, announced: map[string]bool{}}
	s.t.Cleanup(func() {
		server.Close()
		for _, e := range server.Events() {
			if e.Status == doorloomtest.StatusSuperseded || e.Status == doorloomtest.StatusDeadLettered {
				s.seen.add("events " + string(e.Status))
			}
		}
	})
	for _, name := range []string{"lakeside", "hilltop"} {
		_, err := server.AddProperty(name, 3)
		require.NoError(s.t, err)
	}
	return v
}

func night(n int) string { return epoch.AddDate(0, 0, 28+n).Format(time.DateOnly) }

func (*doorloomVendor) concerns(*http.Request, *message) bool { return true }

func (v *doorloomVendor) change(c doorloomChange, _ *message) (lost bool) {
	v.changes++ // It makes each value new, so that a stale one shows.
	from, to, checkOut := night(c.From), night(c.From+c.Nights-1), night(c.From+c.Nights)
	var err error
	switch c.Kind {
	case "rates":
		err = v.SetRates(c.Property, from, to, strconv.Itoa(v.changes))
	case "block":
		err = v.Block(c.Property, from, to, c.Pick)
	case "restrict":
		err = v.SetRestrictions(c.Property, from, to, doorloomtest.Restriction{MinNights: v.changes, StopSell: c.Pick == 0})
	case "rename":
		v.announced[fact(c.Property, "name")] = true
		err = v.RenameProperty(c.Property, "name "+strconv.Itoa(v.changes))
	case "units":
		v.announced[fact(c.Property, "units")] = true
		err = v.SetUnits(c.Property, c.Pick+1)
	case "book":
		_, err = v.Book(c.Property, from, checkOut)
	case "move", "cancel":
		switch b, ok := recent(v.Bookings(), c.Pick); {
		case !ok || b.Status == "cancelled":
		case c.Kind == "move":
			_, err = v.ChangeBooking(b.ID, from, checkOut)
		default:
			_, err = v.CancelBooking(b.ID)
		}
	case "redeliver":
		if e, ok := recent(v.Events(), c.Pick); ok {
			_, err = v.Redeliver(e.Sequence)
		}
	default:
		lost, err = v.deadLetter(c, from, to)
	}
	if !errors.Is(err, doorloomtest.ErrUnavailable) {
		assert.NoError(v.t, err)
	}
	return lost
}

// deadLetter makes a change first, so that an event is pending.
func (v *doorloomVendor) deadLetter(c doorloomChange, from, to string) (lost bool, err error) {
	if err := v.SetRates(c.Property, from, to, strconv.Itoa(v.changes)); err != nil {
		return false, err
	}
	e, _ := recent(v.Pending(), c.Pick)
	if err := v.DeadLetter(e.Sequence); err != nil || c.Kind == "dead-letter" {
		return true, err
	}
	_, err = v.Redeliver(e.Sequence)
	return false, err
}

func (v *doorloomVendor) take() (events []message) {
	for _, e := range v.Take() {
		events = append(events, message{e.ID, e.Body})
	}
	return events
}

func fact(property int64, name string) string { return fmt.Sprintf("property %d %s", property, name) }

func bookingFact(id int64) string { return fmt.Sprint("booking ", id) }

func (v *doorloomVendor) state() state {
	facts := state{}
	for _, p := range v.Properties() {
		units := fmt.Sprint(p.Units)
		for name, value := range (state{fact(p.ID, "name"): p.Name, fact(p.ID, "units"): units}) {
			if v.announced[name] {
				facts[name] = value
			}
		}
		for date, free := range v.Availability(p.ID) {
			facts[fact(p.ID, "free "+date)], facts[fact(p.ID, "units on sale")] = strconv.Itoa(free), units
		}
		for date, price := range v.Rates(p.ID) {
			facts[fact(p.ID, "price "+date)] = price
		}
		for date, r := range v.Restrictions(p.ID) {
			facts[fact(p.ID, "rules "+date)] = fmt.Sprint(r.MinNights, r.StopSell)
		}
	}
	for _, b := range v.Bookings() {
		facts[bookingFact(b.ID)] = fmt.Sprintln(b.Revision, b.Status, b.CheckIn, b.CheckOut)
	}
	return facts
}
