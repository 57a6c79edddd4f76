package birp

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

const (
	// overlap is how far back of the newest row a quick listing starts, for
	// changes that BIRP commits later than it stamps them.
	overlap = 5 * time.Minute
	// hints is how many witnesses a missing record is given.
	hints = 4
)

// listing reconciles one resource.
type listing struct {
	source   *source
	recovery *inbox.Recovery
	saved    progress
	opts     ReconcileOptions
	resource Resource
	// vouched is set once the listing is known to be this account's. Until then
	// nothing is written, or another account's rows would come to vouch for it.
	vouched bool

	since     time.Time
	counts    ReconcileProgress
	newest    time.Time
	witnesses []string
	// unreadable fails the listing, but only after its other rows are queued.
	unreadable error
	// listed has a hash of each id, which takes less memory. The seed is new each
	// time, so a collision hides a deletion from one listing at most.
	listed []uint64
	seed   maphash.Seed
}

func (l *listing) run(ctx context.Context) error {
	began, last := l.source.now(), l.saved[l.resource]
	if !l.opts.Full && began.Sub(last.Full) < l.source.cfg.FullInterval {
		l.since = last.Since
	}
	for again := true; again; {
		var err error
		if again, err = l.list(ctx); err != nil {
			return err
		}
	}
	if l.since.IsZero() {
		if err := l.queueMissing(ctx); err != nil {
			return err
		}
		last.Full = began.UTC()
	}
	if l.unreadable != nil {
		return l.unreadable
	}
	if !l.newest.IsZero() {
		// A row may have changed behind the listing for as long as it ran. A time
		// in the future would hide every change until then.
		now := l.source.now()
		last.Since = slices.MinFunc([]time.Time{l.newest, now}, time.Time.Compare).Add(-now.Sub(began) - overlap).UTC()
	}
	l.saved[l.resource], l.counts.Done = last, true
	return l.queue(ctx, nil)
}

// list goes through the pages. It reports whether they must be gone through
// again, because some were passed over before the listing was vouched for.
func (l *listing) list(ctx context.Context) (again bool, err error) {
	l.counts, l.listed, l.seed = ReconcileProgress{Resource: l.resource}, nil, maphash.MakeSeed()
	passed := false
	for rows, err := range l.source.settings.Client.pages(ctx, l.resource, ListParams{UpdatedSince: l.since}, nil) {
		if err != nil {
			return false, err
		}
		findings, err := l.compare(ctx, rows)
		switch {
		case err != nil:
			return false, err
		case !l.vouched:
			passed = passed || len(rows) > 0
		case passed:
			return true, nil
		default:
			l.counts.Listed, l.counts.Changed = l.counts.Listed+len(rows), l.counts.Changed+len(findings)
			if err := l.queue(ctx, findings); err != nil {
				return false, err
			}
		}
	}
	switch {
	case l.vouched:
		return false, nil
	case l.unreadable != nil:
		return false, l.unreadable
	case l.since.IsZero():
		return false, fmt.Errorf("the listing shares no id with what is held: %w", ErrUntrusted)
	}
	l.since = time.Time{} // No recent row is held, so only a full listing can tell.
	return true, nil
}

// compare returns the rows that differ from what is held.
func (l *listing) compare(ctx context.Context, rows []json.RawMessage) (findings []finding, err error) {
	endpoint, _ := l.source.wire.endpoint(l.resource)
	records, keys := make([]record, 0, len(rows)), make([]string, 0, len(rows))
	for _, row := range rows {
		r, err := l.source.wire.readRecord(endpoint, row)
		if err != nil {
			l.unreadable = fmt.Errorf("a listed row (id %q): %w: %w", r.id, ErrUnexpectedReply, err)
			continue
		}
		records, keys = append(records, r), append(keys, recordKey(l.resource, r.id))
	}
	if len(records) == 0 && len(rows) > 1 { // An assumption is wrong, not a row.
		return nil, l.unreadable
	}
	marks, err := l.source.account.Marks(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, r := range records {
		var s state
		if err := wire.Load(marks[keys[i]], &s); err != nil {
			return nil, err
		}
		if l.vouched = l.vouched || s.Held; s.Held && len(l.witnesses) < hints {
			l.witnesses = append(l.witnesses, r.id)
		}
		l.listed, l.newest = append(l.listed, maphash.String(l.seed, r.id)), later(l.newest, r.updatedAt)
		if len(marks[keys[i]]) == 0 || s.admitListed(r) != (Decision{}) {
			findings = append(findings, finding{Resource: l.resource, ID: r.id, Row: r.raw, Trusted: l.opts.TrustAPI})
		}
	}
	return findings, nil
}

// queueMissing queues a read of each held record that a complete listing lacks.
func (l *listing) queueMissing(ctx context.Context) error {
	slices.Sort(l.listed)
	var findings []finding
	for id, err := range l.source.held(ctx, l.resource) {
		if err != nil {
			return err
		}
		if _, listed := slices.BinarySearch(l.listed, maphash.String(l.seed, id)); listed {
			continue
		}
		l.counts.Missing++
		findings = append(findings, finding{Resource: l.resource, ID: id, Witnesses: l.witnesses, Trusted: l.opts.TrustAPI})
		if len(findings) == 500 {
			if err := l.queue(ctx, findings); err != nil {
				return err
			}
			findings = nil
		}
	}
	if len(findings) == 0 {
		return nil
	}
	return l.queue(ctx, findings)
}

// queue stores findings with the progress. A full listing gives the parked ones
// among them another chance.
func (l *listing) queue(ctx context.Context, findings []finding) (err error) {
	items := make([]inbox.Item, len(findings))
	for i, f := range findings {
		if items[i], err = f.item(); err != nil {
			return err
		}
	}
	if err := l.saved.save(ctx, l.recovery, items, l.since.IsZero()); err != nil {
		return err
	}
	if l.opts.Progress != nil {
		l.opts.Progress(l.counts)
	}
	return nil
}
