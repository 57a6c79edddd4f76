package birp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"net/http"
	"net/url"
	"slices"
)

// hints is how many witnesses a missing record is given.
const hints = 4

// listing goes through the pages of one resource.
type listing struct {
	*survey
	resource Resource
	at       position
	// resumed is set if an earlier run fetched the first pages.
	resumed bool

	pages  int
	counts ReconcileProgress
	// sharesID is set once a listed record is one that is held.
	sharesID bool
	*rowsSeen
}

// rowsSeen is what a listing keeps of its rows. It is too large to store.
type rowsSeen struct {
	// partial is set if it lacks those of the first pages.
	partial   bool
	witnesses []string
	// unreadable fails the listing, but only after its other rows are reported.
	unreadable error
	// listed has a hash of each id, which takes less memory. The seed is new each
	// time, so a collision hides a deletion from one listing at most.
	listed []uint64
	seed   maphash.Seed
}

func (s *survey) newListing(resource Resource, from position) *listing {
	l := &listing{
		survey: s, resource: resource, at: from, resumed: from.Next != nil,
		counts: ReconcileProgress{Resource: resource}, rowsSeen: &rowsSeen{partial: from.Next != nil, seed: maphash.MakeSeed()},
	}
	if !l.resumed {
		l.at.Next = url.Values{}
	}
	return l
}

// run reports the rows that differ from what is held.
func (l *listing) run(ctx context.Context) error {
	if err := l.checkPath(l.resource); err != nil {
		return err
	}
	for page, err := range l.fetch(ctx) {
		if err != nil {
			l.remember()
			return err
		}
		findings, err := l.compare(ctx, page.rows)
		if err != nil {
			return err
		}
		l.pages++
		l.counts.Listed += len(page.rows)
		l.counts.Changed += len(findings)
		l.at.Next, l.at.Changed = page.next, l.at.Changed || len(findings) > 0
		saved := l.saved[l.resource]
		saved.CutOff = nil
		if page.next != nil {
			saved.CutOff = new(l.at)
		}
		l.saved[l.resource] = saved
		if err := l.emit(ctx, findings); err != nil {
			return err
		}
	}
	return nil
}

// fetch yields the pages that are left, for as long as BIRP may be called.
func (l *listing) fetch(ctx context.Context) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		paused := func() bool {
			err := l.account.Paused()
			if err != nil {
				yield(page{}, err)
			}
			return err != nil
		}
		if paused() {
			return
		}
		for page, err := range l.settings.Client.pages(ctx, l.resource, ListParams{UpdatedSince: l.at.Since}, l.at.Next, nil) {
			if !yield(page, err) || page.next == nil || paused() {
				return
			}
		}
	}
}

// pageRefused reports an answer that a cursor which has expired would get.
func pageRefused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status >= http.StatusBadRequest && e.Status != http.StatusTooManyRequests && e.Status <= http.StatusInternalServerError
}

// compare returns the rows that differ from what is held.
func (l *listing) compare(ctx context.Context, rows []json.RawMessage) (findings []finding, err error) {
	endpoint, _ := l.wire.endpoint(l.resource)
	records, keys := make([]record, 0, len(rows)), make([]string, 0, len(rows))
	for _, row := range rows {
		r, err := l.wire.readRecord(endpoint, row)
		if err != nil {
			l.unreadable = fmt.Errorf("a listed row (id %q): %w: %w", r.id, ErrUnexpectedReply, err)
			continue
		}
		records, keys = append(records, r), append(keys, recordKey(l.resource, r.id))
	}
	if len(records) == 0 && len(rows) > 1 { // An assumption is wrong, not a row.
		return nil, l.unreadable
	}
	marks, err := l.account.Marks(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, r := range records {
		m, err := loadState(marks[keys[i]])
		if err != nil {
			return nil, err
		}
		if len(l.witnesses) < hints {
			l.witnesses = append(l.witnesses, r.id)
		}
		l.sharesID = l.sharesID || m.Held
		l.listed, l.at.Newest = append(l.listed, maphash.String(l.seed, r.id)), later(l.at.Newest, r.updatedAt)
		if m.admitListed(r) != (Decision{}) || l.rebuild {
			findings = append(findings, finding{
				Resource: l.resource, ID: r.id, Row: r.raw, Trusted: l.trusts(l.resource), Rebuild: l.rebuild, ReadToken: m.ReadToken,
			})
		}
	}
	return findings, nil
}

// complete reports whether the rows seen are those of every record.
func (l *listing) complete() bool { return l.at.Since.IsZero() && !l.partial }

// missing yields the held records that a complete listing lacks.
func (l *listing) missing(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if !l.complete() {
			return
		}
		slices.Sort(l.listed)
		for id, err := range l.held(ctx, l.resource) {
			_, listed := slices.BinarySearch(l.listed, maphash.String(l.seed, id))
			if (err != nil || !listed) && !yield(id, err) {
				return
			}
		}
	}
}

func (l *listing) lacksAny(ctx context.Context) (bool, error) {
	for _, err := range l.missing(ctx) {
		return true, err
	}
	return false, nil
}

// reportMissing reports the missing records, and finishes.
func (l *listing) reportMissing(ctx context.Context) error {
	trusted := l.trusts(l.resource)
	if len(l.listed) == 0 && !trusted {
		if err := l.checkEmpty(ctx); err != nil {
			return err
		}
		trusted = true // No record is left that could show a 404 to be true.
	}
	var findings []finding
	for id, err := range l.missing(ctx) {
		if err != nil {
			return err
		}
		l.counts.Missing++
		findings = append(findings, finding{Resource: l.resource, ID: id, Witnesses: l.witnesses, Trusted: trusted})
		if len(findings) == 500 {
			if err := l.emit(ctx, findings); err != nil {
				return err
			}
			findings = nil
		}
	}
	if err := l.emit(ctx, findings); err != nil {
		return err
	}
	return l.finish(ctx)
}

// finish moves the checkpoint, once all that the listing found is reported.
func (l *listing) finish(ctx context.Context) error {
	if l.unreadable != nil {
		return l.unreadable
	}
	l.saved[l.resource] = l.saved[l.resource].after(l.at, l.resumed || l.pages > 1, l.complete(), l.now())
	l.counts.Done = true
	return l.emit(ctx, nil)
}

func (l *listing) emit(ctx context.Context, findings []finding) error {
	if err := l.report(ctx, findings, l.at.Since.IsZero()); err != nil {
		return err
	}
	if l.opts.Progress != nil {
		l.opts.Progress(l.counts)
	}
	return nil
}
