package doorloomtest

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const burstLength = 10 * time.Second

// burst is the changes of one property that have not yet become events.
type burst struct {
	property *property
	opened   time.Time
	scopes   map[burstKey]scope
}

// burstKey is equal for changes that share an event.
type burstKey struct {
	kind eventType
	part int64 // a booking's id, or the first day of a month
}

// Flush closes every open burst now, without waiting for its 10 seconds. Call
// it between two changes to get an event for each.
func (s *Server) Flush() {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
}

func (s *Server) flush() {
	for len(s.bursts) > 0 {
		s.closeOldestBurst()
	}
}

func (s *Server) closeOldestBurst() {
	b := s.bursts[0]
	s.bursts, b.property.burst = s.bursts[1:], nil
	keys := slices.SortedFunc(maps.Keys(b.scopes), func(x, y burstKey) int {
		return cmp.Or(cmp.Compare(slices.Index(eventTypes, x.kind), slices.Index(eventTypes, y.kind)), cmp.Compare(x.part, y.part))
	})
	for _, key := range keys {
		s.log.emit(b.scopes[key])
	}
}

func (s *Server) openScopes(p *property) map[burstKey]scope {
	if p.burst == nil {
		p.burst = &burst{property: p, opened: s.clock.Now(), scopes: map[burstKey]scope{}}
		s.bursts = append(s.bursts, p.burst)
	}
	return p.burst.scopes
}

// touchNight widens the window of the night's month to include it.
func (s *Server) touchNight(p *property, t eventType, night day) {
	scopes, key := s.openScopes(p), burstKey{t, int64(night.firstOfMonth())}
	w := window{night, night}
	if open, ok := scopes[key]; ok {
		w = window{min(open.window.From, night), max(open.window.To, night)}
	}
	scopes[key] = scope{kind: t, property: p, window: w}
}

// touchBooking reports whether the open burst already held a change of b.
func (s *Server) touchBooking(b *booking) bool {
	scopes, key := s.openScopes(b.property), burstKey{bookingChanged, b.id}
	_, held := scopes[key]
	scopes[key] = scope{kind: bookingChanged, property: b.property, booking: b}
	return held
}

// touchAll records a change to a whole property. For a windowed type that is
// every night that a mirror may hold.
func (s *Server) touchAll(p *property, t eventType) {
	if !t.windowed() {
		s.openScopes(p)[burstKey{kind: t}] = scope{kind: t, property: p}
		return
	}
	for night := range p.covered[t] {
		s.touchNight(p, t, night)
	}
}

// knownNights returns the nights that an event of type t has covered, or will
// cover when the open burst closes.
func (p *property) knownNights(t eventType) map[day]bool {
	nights := maps.Clone(p.covered[t])
	if p.burst == nil {
		return nights
	}
	for _, sc := range p.burst.scopes {
		if sc.kind == t {
			sc.window.addTo(nights)
		}
	}
	return nights
}

func (w window) addTo(nights map[day]bool) {
	for night := range w.nights() {
		nights[night] = true
	}
}
