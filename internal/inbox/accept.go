package inbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

// intake lets concurrent deliveries share commits. Those that arrive while one
// group is being written form the next, so nobody waits for a timer. The first
// of a group writes it, so no goroutine is needed.
type intake struct {
	writing sync.Mutex

	mu       sync.Mutex
	forming  *group
	inFlight int
}

type group struct {
	entries []store.Entry
	done    chan struct{}
	err     error
}

// accept returns once the event is committed, or is known to have been before.
func (a *Account) accept(id Identity, body []byte) error {
	in, q, entry := a.in, &a.in.intake, a.entry(id, body)
	q.mu.Lock()
	if q.inFlight >= in.cfg.MaxInFlight {
		q.mu.Unlock()
		return errOverloaded
	}
	q.inFlight++
	first := q.forming == nil
	if first {
		q.forming = &group{done: make(chan struct{})}
	}
	g := q.forming
	g.entries = append(g.entries, entry)
	skipped := id.Sequence > a.highest.Load()+1
	a.highest.Store(max(a.highest.Load(), id.Sequence))
	q.mu.Unlock()

	if first {
		in.commit(g)
	}
	<-g.done
	// A delivery that failed leaves a gap of its own.
	if (skipped || (g.err != nil && id.Sequence > 0)) && !a.gap.Swap(true) {
		signal(in.nudge)
	}
	return g.err
}

// commit does not follow any sender's context, since it writes for them all.
func (in *Inbox) commit(g *group) {
	q := &in.intake
	q.writing.Lock()
	q.mu.Lock()
	q.forming = nil
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		q.inFlight -= len(g.entries)
		q.mu.Unlock()
		q.writing.Unlock()
		close(g.done)
	}()
	g.err = errOverloaded // stands if the driver panics
	now := in.now()
	clashes, err := in.store.Accept(context.Background(), g.entries, now)
	if g.err = err; err != nil {
		in.refusalLog.Do(func() { in.log.Warn("cannot store deliveries; they get 503", "error", err) })
		return
	}
	in.stored(g.entries, clashes, now)
}

// stored announces entries that have been committed.
func (in *Inbox) stored(entries, clashes []store.Entry, now int64) {
	for i, e := range entries {
		if e.Reason != "" {
			in.logParked(e.Account, e.EventID, e.Reason)
		} else if i == 0 || e.Account != entries[i-1].Account || entries[i-1].Reason != "" {
			in.wake(e.Account, now)
		}
	}
	for _, e := range clashes {
		in.logParked(e.Account, e.EventID, e.Reason)
	}
}

func (in *Inbox) logParked(account int64, eventID, reason string) {
	if a := in.accountByID(account); a != nil {
		a.Log.Error("event parked", "event_id", eventID, "reason", reason)
	}
}

func (a *Account) entry(id Identity, body []byte) store.Entry {
	e := store.Entry{Account: a.id, EventID: id.ID, Payload: body}
	switch {
	case id.Sequence > 0:
		e.Ref = store.SequenceRef(id.Sequence)
		if id.Sequence <= a.forgotten.Load() {
			e.Reason = "its sequence is older than the retention: it is a very late repeat, or the integration was reset"
		}
	case id.ID != "":
		e.Ref = store.IDRefs + id.ID
	default:
		e.Ref = store.HashRefs + digest(body)
	}
	return e
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
