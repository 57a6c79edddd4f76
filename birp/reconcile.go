package birp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox"
)

// ReconcileOptions shapes one [Receiver.Reconcile] or [Receiver.Plan].
type ReconcileOptions struct {
	// Full lists every record, which also finds deletions and changed external
	// ids. Otherwise only recent changes and all stock levels are listed, unless
	// a resource's last full listing is older than the FullInterval.
	Full bool
	// Trust believes the listings of these resources, and the reads that follow
	// from them, even if they would delete all that is held. See [ErrUntrusted].
	Trust []Resource
	// TrustAPI is Trust for every resource.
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

var errNoClient = errors.New("it has no Client")

// Reconcile lists the account's records, and queues each difference from what
// is held; Run or Drain applies them. Run reconciles by itself, at start and at
// intervals. A listing that is cut off goes on from the same page next time. One
// resource's failure stops no other, except in a first import: there a later
// resource waits for an earlier one whose listing was cut off but is making progress.
func (r *Receiver) Reconcile(ctx context.Context, account string, opts ReconcileOptions) error {
	return r.exclusively(ctx, "reconcile", account, func(ctx context.Context, s *source, catchUp *inbox.CatchUp) error {
		return s.reconcile(ctx, catchUp, opts)
	})
}

func (s *source) reconcile(ctx context.Context, r *inbox.CatchUp, opts ReconcileOptions) error {
	saved, err := loadProgress(r)
	if err != nil {
		return err
	}
	queue := func(ctx context.Context, findings []finding, full bool) error {
		items, err := itemsOf(findings)
		if err != nil {
			return err
		}
		return saved.save(ctx, r, items, full) // A full listing gives parked findings another chance.
	}
	return (&survey{source: s, opts: opts, saved: saved, report: queue, remembers: true}).run(ctx)
}

// defaultOrder has each resource after those that it refers to.
var defaultOrder = []Resource{Category, Product, StockLevel, Order}

// fullOrder returns all the resources that are held, parents first.
func (cfg *ReceiverConfig) fullOrder() (ordered []Resource) {
	for _, resource := range slices.Concat(cfg.Order, defaultOrder, slices.Sorted(maps.Keys(cfg.Records))) {
		if _, held := cfg.Records[resource]; held && !slices.Contains(ordered, resource) {
			ordered = append(ordered, resource)
		}
	}
	return ordered
}

// survey compares what BIRP lists with what is held. It writes nothing itself.
type survey struct {
	*source
	opts ReconcileOptions
	// only has the resources to list, if not all. With rebuild, every row counts as a difference.
	only    []Resource
	rebuild bool
	// remembers is set if a listing that is cut off will be gone on with.
	remembers bool
	// saved is kept up to date with the findings that have been reported.
	saved progress
	// report gets the differences, a page at a time, and whether the listing is full.
	report func(ctx context.Context, findings []finding, full bool) error
}

// run reports changed records parents first, and then missing ones children first.
func (s *survey) run(ctx context.Context) error {
	resources, distrust := s.believed(ctx)
	failures := []error{distrust}
	var lacking []*listing
	parentImporting := false
	for _, resource := range resources {
		first := !s.saved[resource].listedBefore()
		if (first && parentImporting) || (len(s.only) > 0 && !slices.Contains(s.only, resource)) {
			continue
		}
		l, err := s.list(ctx, resource)
		lacks := false
		if err == nil {
			lacks, err = l.lacksAny(ctx)
		}
		switch {
		case handler.RetryAfter(err) > 0: // It comes first, so that the inbox finds it.
			return errors.Join(fmt.Errorf("%s: %w", resource, err), errors.Join(failures...))
		case err != nil:
			parentImporting = parentImporting || (first && l.pages > 0)
		case lacks:
			lacking = append(lacking, l)
		default:
			err = l.finish(ctx)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", resource, err))
		}
	}
	for _, l := range slices.Backward(lacking) {
		if err := l.reportMissing(ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", l.resource, err))
		}
	}
	return errors.Join(failures...)
}

// list goes on with the resource's listing if one was cut off, and otherwise begins one.
func (s *survey) list(ctx context.Context, resource Resource) (*listing, error) {
	last := s.saved[resource]
	if last.CutOff != nil {
		l := s.newListing(resource, *last.CutOff)
		l.recall()
		err := l.run(ctx)
		// A caller who asks for a full listing gets one that begins now.
		beginAgain := (err == nil && s.opts.Full) || (l.pages == 0 && pageRefused(err))
		if !beginAgain {
			return l, err
		}
	}
	from := position{Began: s.now().UTC()}
	if !s.opts.Full && from.Began.Sub(last.Full) < s.cfg.FullInterval {
		from.Since = last.Since
	}
	l := s.newListing(resource, from)
	return l, l.run(ctx)
}
