// Package catchup has an account's Source fetch what webhooks may have missed: on demand,
// and on a schedule. No two replicas catch up one account at the same time.
package catchup

import (
	"context"
	"errors"
	"hash/maphash"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

// Source is an account that may have missed events.
type Source interface {
	// CallsVendor reports false if CatchUp has nobody to ask.
	CallsVendor() bool
	// CatchUp queues what webhooks may have missed. It checks Paused before each request.
	CatchUp(ctx context.Context, r *Run) error
}

// ErrNotNeeded is the answer of a catch-up that had no reason to ask the vendor.
var ErrNotNeeded = errors.New("no catch-up is needed")

var errLeased = errors.New("another process is catching the account up")

// sweepInterval is the time between two sweeps of an account's old ids.
const sweepInterval = 24 * time.Hour

// Run is one catch-up of an account.
type Run struct {
	*account.Account
	// Progress is what the last Queue saved.
	Progress string
	// OnlyGap is set when the sole reason for it is a sequence that this process did not get.
	OnlyGap bool

	lease store.Lease
	row   store.Account
	// queued has the tasks that were waiting when it was first used, by a hash of their ref, with the id of each that is parked.
	queued map[uint64]int64
	seed   maphash.Seed
}

// Item is an event or a task to queue.
type Item struct {
	account.Identity
	Payload []byte
	// TaskKey makes the item a task, whose ID and Type are only for the operator. Tasks with equal keys do the same work.
	TaskKey string
}

// Queue stores items and saves progress, together.
//
// A task that is already waiting is not added again. If it is parked and revive is set, it is retried.
func (r *Run) Queue(ctx context.Context, items []Item, progress string, revive bool) error {
	entries := make([]store.Entry, 0, len(items))
	for _, item := range items {
		if item.TaskKey == "" {
			entries = append(entries, r.Entry(item.Identity, item.Payload))
			continue
		}
		ref := store.TaskRefs + account.Digest([]byte(item.TaskKey))
		known, err := r.isQueued(ctx, ref, revive)
		if err != nil {
			return err
		}
		if !known {
			entries = append(entries, store.Entry{Account: r.ID, Ref: ref, EventID: item.ID, Type: item.Type, Payload: item.Payload})
		}
	}
	if len(entries) == 0 && progress == r.Progress {
		return nil
	}
	now := r.Now()
	fates, err := r.Store.Advance(ctx, entries, now, store.Progress{Lease: r.lease, Old: r.Progress, New: progress})
	if err != nil {
		return err
	}
	r.Progress = progress
	for i, fate := range fates {
		r.Stored(&entries[i], fate, now)
	}
	return nil
}

func (r *Run) isQueued(ctx context.Context, ref string, revive bool) (bool, error) {
	if r.queued == nil {
		queued, seed := map[uint64]int64{}, maphash.MakeSeed()
		if err := r.Store.Tasks(ctx, r.ID, func(ref string, parked int64) { queued[maphash.String(seed, ref)] = parked }); err != nil {
			return false, err
		}
		r.queued, r.seed = queued, seed
	}
	id, queued := r.queued[maphash.String(r.seed, ref)]
	if id == 0 || !revive {
		return queued, nil
	}
	_, err := r.Store.Requeue(ctx, store.Filter{Accounts: []int64{r.ID}, Filter: kit.Filter{ID: id, State: kit.StateParked}}, r.Now())
	return true, err
}

// Do runs fn as the account's catch-up, after any that is under way.
func Do(ctx context.Context, a *account.Account, fn func(context.Context, *Run) error) error {
	for {
		_, err := try(ctx, a, fn)
		if !errors.Is(err, errLeased) {
			return err
		}
		if _, err := a.Progress(ctx); err != nil { // An account that is gone has no lease to take.
			return err
		}
		if err := (timing.System{}).Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// try returns the account's row as the catch-up left it.
func try(ctx context.Context, a *account.Account, fn func(context.Context, *Run) error) (store.Account, error) {
	lasting := context.WithoutCancel(ctx)
	r := &Run{Account: a, lease: store.Lease{Account: a.ID, Runner: lease.NewOwner()}}
	row, taken, err := a.Store.TakeLease(lasting, r.lease)
	if err != nil {
		return row, err
	}
	if !taken {
		return row, errLeased
	}
	r.row, r.Progress = row, row.Progress
	a.Learn(row)

	// A lease that is lost shows at the next Queue.
	stopRenewing := lease.Keep(lease.Interval, func() { _ = a.Store.RenewLease(lasting, r.lease) })
	err = r.call(ctx, fn)
	// While the catch-up fails, a sequence may yet be listed, and must be recognised.
	r.sweep(ctx, err == nil || (errors.Is(err, ErrNotNeeded) && row.Failure == ""))
	stopRenewing()
	a.Obey(ctx, err)
	if ctx.Err() == nil || err == nil {
		r.note(err)
	}
	if errors.Is(err, ErrNotNeeded) {
		err = nil
	}
	return r.row, errors.Join(err, a.Store.EndLease(lasting, r.lease, r.row))
}

func (r *Run) call(ctx context.Context, fn func(context.Context, *Run) error) (err error) {
	defer handler.Recover(&err)
	return fn(ctx, r)
}

// note records how the catch-up ended, and when the next is due.
func (r *Run) note(err error) {
	now, row := r.Now(), &r.row
	switch {
	case errors.Is(err, ErrNotNeeded):
	case err != nil:
		row.Failure = handler.Reason(err)
		row.Failures++
		row.NextCatchUp = now + (handler.RetryAfter(err) + timing.Backoff(r.MinWait, r.CatchUpInterval, row.Failures)).Microseconds()
	default:
		row.Recovered, row.Failure, row.Failures = now, "", 0
		if !r.OnlyGap {
			row.NextCatchUp = now + jittered(r.CatchUpInterval).Microseconds()
		}
	}
}

// jittered takes up to a fifth off an interval, so that accounts drift apart.
func jittered(interval time.Duration) time.Duration {
	part := interval * 2 / 5
	return interval - part + timing.Backoff(part, part, 1)
}

// sweep forgets, once a day, the ids that are past the retention.
func (r *Run) sweep(ctx context.Context, sequences bool) {
	now := r.Now()
	if r.OnlyGap || r.row.Swept > now-sweepInterval.Microseconds() {
		return
	}
	forgotten, err := r.Store.Sweep(ctx, r.row, sequences, now-r.Retention.Microseconds(), now)
	r.Forgotten.Store(forgotten)
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("could not forget old event ids", "error", err)
	}
}
