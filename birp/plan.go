package birp

import (
	"context"
	"fmt"
	"iter"

	"github.com/oncekit/oncekit/internal/wire"
)

// Plan yields what [Receiver.Reconcile] would change now, given the same options.
// It lists and reads from BIRP as a reconcile does, and writes nothing. An error
// comes last, after the changes of the resources that did not fail.
func (r *Receiver) Plan(ctx context.Context, account string, opts ReconcileOptions) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		wanted := true
		err := r.plan(ctx, account, opts, func(change Change) {
			wanted = wanted && yield(change, nil)
			if !wanted {
				cancel()
			}
		})
		if err != nil && wanted {
			yield(Change{}, fmt.Errorf("birp: plan %.100q: %w", account, err))
		}
	}
}

func (r *Receiver) plan(ctx context.Context, account string, opts ReconcileOptions, found func(Change)) error {
	a, err := r.inbox.Account(ctx, account)
	if err != nil {
		return err
	}
	stored, err := a.Progress(ctx)
	if err != nil {
		return err
	}
	s, saved := a.Source().(*source), progress{}
	if !opts.Full { // A full reconcile ends as if nothing had been listed before.
		if err := wire.Load([]byte(stored), &saved); err != nil {
			return err
		}
	}
	report := func(ctx context.Context, findings []finding, _ bool) error { return s.foresee(ctx, findings, found) }
	return (&survey{source: s, opts: opts, saved: saved, report: report}).run(ctx)
}

// foresee reports those of the findings that would reach a handler.
func (s *source) foresee(ctx context.Context, findings []finding, found func(Change)) error {
	keys := make([]string, len(findings))
	for i, f := range findings {
		keys[i] = recordKey(f.Resource, f.ID)
	}
	stored, err := s.account.Marks(ctx, keys)
	if err != nil {
		return err
	}
	for i, f := range findings {
		var marks Marks
		if err := wire.Load(stored[keys[i]], &marks); err != nil {
			return err
		}
		r, err := f.record(s.wire)
		if err != nil {
			return err
		}
		before := marks
		if marks.admitListed(r).Unsure {
			if r, err = s.read(ctx, f.Resource, f.ID); err != nil {
				return err
			}
			marks.RecordRead(r.raw, r.updatedAt)
		}
		if marks.Held != before.Held || marks.Hash != before.Hash {
			found(s.change(f.Resource, f.ID, r.raw))
		}
	}
	return nil
}
