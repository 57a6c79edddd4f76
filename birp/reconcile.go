package birp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// ReconcileOptions shapes one [Receiver.Reconcile].
type ReconcileOptions struct {
	// Full lists every record, which also finds deletions and changed external
	// ids. Otherwise only recent changes and all stock levels are listed, unless
	// a resource's last full listing is older than the FullInterval.
	Full bool
	// TrustAPI believes a listing that shares no id with what is held, and the
	// reads that follow from it. See [ErrUntrusted].
	TrustAPI bool
	// Progress is called after each page, and at the end of each resource.
	Progress func(ReconcileProgress)
}

// ReconcileProgress is how far the listing of one resource has come.
type ReconcileProgress struct {
	Resource Resource
	// Listed counts the rows so far, and Changed those that differ from what is held.
	Listed, Changed int
	// Missing counts held records that a complete listing lacks. Each is read.
	Missing int
	Done    bool
}

// Reconcile lists the account's records, and queues each difference from what
// is held; Run or Drain applies them. Run reconciles by itself, at start and at
// intervals. One resource's failure stops no other, except that a first import
// waits while every resource that is held fails.
func (r *Receiver) Reconcile(ctx context.Context, account string, opts ReconcileOptions) error {
	return r.exclusively(ctx, "reconcile", account, func(ctx context.Context, s *source, recovery *inbox.Recovery) error {
		if s.settings.Client == nil {
			return errors.New("it has no Client")
		}
		return s.reconcile(ctx, recovery, opts)
	})
}

// progress is what is stored of an account's reconciles.
type progress map[Resource]checkpoint

type checkpoint struct {
	// Since is the updated_since of the next quick listing, in BIRP's time.
	Since time.Time `json:"since,omitzero"`
	// Full is when the last complete listing began, in ours.
	Full time.Time `json:"full,omitzero"`
}

func loadProgress(r *inbox.Recovery) (progress, error) {
	p := progress{}
	return p, wire.Load([]byte(r.Progress), &p)
}

func (p progress) save(ctx context.Context, r *inbox.Recovery, items []inbox.Item, revive bool) error {
	data, err := wire.Save(&p)
	if err != nil {
		return err
	}
	return r.Store(ctx, items, string(data), revive)
}

// reconcile lists first the resources of which something is held, because only
// they can show that the key is another account's. If they do, the rest are not
// imported.
func (s *source) reconcile(ctx context.Context, r *inbox.Recovery, opts ReconcileOptions) error {
	saved, err := loadProgress(r)
	if err != nil {
		return err
	}
	opts.TrustAPI = opts.TrustAPI || s.settings.TrustAPI
	var failures []error
	run := func(resource Resource, vouched bool) bool {
		l := listing{source: s, recovery: r, saved: saved, opts: opts, resource: resource, vouched: vouched}
		if err := l.run(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", resource, err))
		}
		return l.vouched
	}
	var empty []Resource
	confirmed := false
	for _, resource := range slices.Sorted(maps.Keys(s.cfg.Records)) {
		holds := false
		for _, err = range s.held(ctx, resource) {
			holds = true
			break
		}
		switch {
		case err != nil:
			return err
		case holds:
			confirmed = run(resource, opts.TrustAPI) || confirmed
		default:
			empty = append(empty, resource)
		}
	}
	if confirmed || len(failures) == 0 {
		for _, resource := range empty {
			run(resource, true)
		}
	}
	return errors.Join(failures...)
}
