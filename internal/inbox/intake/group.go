package intake

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// patience is how long a group waits for the one before it, which may be on a connection that has gone silent.
const patience = 500 * time.Millisecond

// group is deliveries that share a commit. Those that arrive while one group is being written
// form the next, so nobody waits for a timer. The first of a group writes it, so no goroutine is needed.
type group struct {
	entries []store.Entry
	done    chan struct{}
	now     int64
	fates   []store.Fate
	err     error
}

// accept returns once the event is committed, or is known to have been before.
func (in *Intake) accept(a *account.Account, entry store.Entry, sequence int64) (kit.State, error) {
	in.mu.Lock()
	if in.inFlight >= in.set.MaxInFlight {
		in.mu.Unlock()
		return "", errOverloaded
	}
	in.inFlight++
	first := in.forming == nil
	if first {
		in.forming = &group{done: make(chan struct{})}
	}
	g, place := in.forming, len(in.forming.entries)
	g.entries = append(g.entries, entry)
	skipped := sequence > a.Highest.Load()+1
	a.Highest.Store(max(a.Highest.Load(), sequence))
	in.mu.Unlock()

	if first {
		in.commit(g)
	}
	<-g.done
	// A delivery that failed leaves a gap of its own.
	if (skipped || (g.err != nil && sequence > 0)) && !a.Gap.Swap(true) {
		account.Signal(in.set.Nudge)
	}
	if g.err != nil {
		return "", g.err
	}
	if g.fates[place] == store.Orphaned {
		return "", store.ErrNoAccount
	}
	return a.Stored(&entry, g.fates[place], g.now), nil
}

func (in *Intake) commit(g *group) {
	defer close(g.done)
	if in.awaitTurn() {
		defer in.writing.Release()
	}
	in.mu.Lock()
	in.forming = nil
	in.mu.Unlock()
	defer func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.inFlight -= len(g.entries)
	}()
	g.err, g.now = errOverloaded, in.set.Now() // The error stands if the driver panics.
	g.fates, g.err = in.set.Store.Accept(g.entries, g.now)
	if g.err != nil {
		in.refusalLog.Do(func() { in.set.Log.Warn("cannot store deliveries; they get 503", "error", g.err) })
	}
}

// awaitTurn reports false if it gave up waiting.
func (in *Intake) awaitTurn() bool {
	select {
	case in.writing <- struct{}{}:
		return true
	default:
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return in.writing.Acquire(ctx) == nil
}
