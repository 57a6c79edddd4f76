package account

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// peerGrace is how long another replica's handler still counts, from when its declaration is found to be gone.
const peerGrace = time.Minute

// peers remembers the handlers that other replicas have declared for an account. A failover
// or a restore can undo a declaration, and its replica needs time to make it again.
type peers struct {
	mu sync.Mutex
	// missed has, by handler, when it was first found undeclared. That is zero while it is declared.
	missed map[string]time.Time
}

// Elsewhere takes the handlers that the database now shows only other replicas to have. It
// returns them, together with those that it showed until lately.
func (a *Account) Elsewhere(declared []string) []string {
	p := a.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, missed := range p.missed {
		switch {
		case missed.IsZero():
			p.missed[name] = time.Now()
		case time.Since(missed) > peerGrace:
			delete(p.missed, name)
		}
	}
	for _, name := range declared {
		p.missed[name] = time.Time{}
	}
	return slices.Collect(maps.Keys(p.missed))
}
