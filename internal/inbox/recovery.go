package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/timing"
)

// ErrNotNeeded is Recover's answer when it had no reason to ask the vendor.
var ErrNotNeeded = errors.New("no catch-up is needed")

var errLeased = errors.New("another process is catching the account up")

// Recovery is one catch-up of an account, which no other replica runs meanwhile.
type Recovery struct {
	*Account
	// Progress is what the last Store saved.
	Progress string
	// OnlyGap is set when the sole reason for it is a sequence that this process did not get.
	OnlyGap bool

	lease store.Lease
	row   store.Account
	// failed has the ids of the tasks that have failed, by Ref. It is read on first use.
	failed map[string]int64
}

// Item is an event or a task to queue.
type Item struct {
	Identity
	Payload []byte
	// TaskKey makes the item a task. Tasks with equal keys do the same work.
	TaskKey string
}

// Store queues items and saves progress, in one transaction.
//
// A task that is already queued and failing is not added again. If it is parked
// and revive is set, it is retried.
func (r *Recovery) Store(ctx context.Context, items []Item, progress string, revive bool) error {
	in := r.in
	entries, parked := make([]store.Entry, 0, len(items)), []int64{}
	for _, item := range items {
		if item.TaskKey == "" {
			entries = append(entries, r.entry(item.Identity, item.Payload))
			continue
		}
		if err := r.readFailed(ctx); err != nil {
			return err
		}
		ref := store.TaskRefs + digest([]byte(item.TaskKey))
		if id, failed := r.failed[ref]; failed {
			parked = append(parked, id)
		} else {
			entries = append(entries, store.Entry{Account: r.id, Ref: ref, Payload: item.Payload})
		}
	}
	now := in.now()
	if revive && len(parked) > 0 {
		if _, err := in.store.Unpark(ctx, []int64{r.id}, parked, now); err != nil {
			return err
		}
	}
	if len(entries) == 0 && progress == r.Progress {
		return nil
	}
	clashes, err := in.store.Advance(ctx, r.lease, entries, progress, now)
	if err == nil {
		r.Progress = progress
		in.stored(entries, clashes, now)
	}
	return err
}

func (r *Recovery) readFailed(ctx context.Context) error {
	if r.failed != nil {
		return nil
	}
	rows, err := r.in.store.FailedTasks(ctx, r.id)
	if err != nil {
		return err
	}
	r.failed = make(map[string]int64, len(rows))
	for _, row := range rows {
		r.failed[row.Ref] = row.ID
	}
	return nil
}

// Recover runs fn as the account's catch-up, after any that is under way.
func (a *Account) Recover(ctx context.Context, fn func(context.Context, *Recovery) error) error {
	for {
		err := a.tryRecover(ctx, fn)
		if !errors.Is(err, errLeased) {
			return err
		}
		if err := (timing.System{}).Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func (a *Account) tryRecover(ctx context.Context, fn func(context.Context, *Recovery) error) (err error) {
	in, lasting := a.in, context.WithoutCancel(ctx)
	r := &Recovery{Account: a, lease: store.Lease{Account: a.id, Runner: newOwner()}}
	var taken bool
	if r.row, taken, err = in.store.TakeLease(lasting, r.lease, in.now(), in.after(lease)); err != nil {
		return err
	} else if !taken {
		return errLeased
	}
	r.Progress = r.row.Progress
	a.forgotten.Store(r.row.Forgotten)

	// A lease that is lost shows at the next Store.
	stopRenewing := keepRenewing(func() { _ = in.store.RenewLease(lasting, r.lease, in.after(lease)) })
	defer func() {
		stopRenewing()
		switch {
		case err == nil:
			r.row.Recovered, r.row.Failure = in.now(), ""
		case errors.Is(err, ErrNotNeeded):
			err = nil
		case ctx.Err() == nil:
			r.row.Failure = reasonOf(err)
		}
		err = errors.Join(err, in.store.EndLease(lasting, r.lease, r.row.Recovered, r.row.Failure))
	}()
	defer recovered(&err)
	err = fn(ctx, r)
	// While the catch-up fails, a sequence may yet be listed, and must be recognised.
	r.forget(ctx, err == nil || (errors.Is(err, ErrNotNeeded) && r.row.Failure == ""))
	return err
}

// forget drops, once a day, the ids that are past the retention.
func (r *Recovery) forget(ctx context.Context, sequences bool) {
	in := r.in
	if r.OnlyGap || r.row.Swept > in.after(-day) {
		return
	}
	forgotten, err := in.store.Sweep(ctx, r.row, sequences, in.after(-in.cfg.Retention), in.now())
	r.forgotten.Store(forgotten)
	if err != nil && ctx.Err() == nil {
		r.Log.Warn("could not forget old event ids", "error", err)
	}
}
