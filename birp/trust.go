package birp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
)

// maxEmptied is the most held records that an empty listing may remove.
const maxEmptied = 16

func (s *survey) trusts(resource Resource) bool {
	return s.opts.TrustAPI || s.settings.TrustAPI || slices.Contains(s.opts.Trust, resource)
}

// believed returns the resources whose listings may be acted on, and why, if that is not all of them.
func (s *survey) believed(ctx context.Context) ([]Resource, error) {
	if s.settings.Client == nil {
		return nil, errNoClient
	}
	if err := s.cfg.checkHeld(s.opts.Trust...); err != nil {
		return nil, err
	}
	if err := s.account.Paused(); err != nil {
		return nil, err
	}
	all := s.cfg.Order
	trusted := slices.DeleteFunc(slices.Clone(all), func(r Resource) bool { return !s.trusts(r) })
	if len(trusted) == len(all) {
		return all, nil
	}
	if err := s.checkAccount(ctx); err != nil {
		return trusted, err
	}
	return all, nil
}

// checkAccount returns nil if nothing is held, or if the API has a record that is
// held, of any resource. Otherwise the key may be another account's. Nothing may
// be imported before this, or that account's rows would come to vouch for it.
func (s *survey) checkAccount(ctx context.Context) error {
	var held []Resource
	for _, resource := range s.cfg.Order {
		ids, err := s.firstHeld(ctx, resource, 1)
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			continue
		}
		held = append(held, resource)
		// One read usually settles it. If it fails, the listing will say why.
		r, err := s.settings.Client.read(ctx, resource, ids[0])
		if (err == nil && r.raw != nil) || handler.RetryAfter(err) > 0 {
			return err
		}
	}
	var failures []error
	for _, resource := range held {
		err := s.findHeld(ctx, resource, s.saved[resource].Since)
		if err == nil || handler.RetryAfter(err) > 0 {
			return err
		}
		failures = append(failures, fmt.Errorf("%s: %w", resource, err))
	}
	return errors.Join(failures...)
}

// findHeld lists a resource until it meets a record that is held, the recent ones first.
func (s *survey) findHeld(ctx context.Context, resource Resource, since time.Time) error {
	l := s.newListing(resource, position{Since: since})
	for page, err := range l.fetch(ctx) {
		if err == nil {
			_, err = l.compare(ctx, page.rows)
		}
		if err != nil || l.sharesID {
			return err
		}
	}
	if !since.IsZero() {
		return s.findHeld(ctx, resource, time.Time{})
	}
	return cmp.Or(l.unreadable, fmt.Errorf("the listing shares no id with what is held: %w", ErrUntrusted))
}

// checkPath refuses a listing that is well-formed only because it is another resource's.
func (s *survey) checkPath(resource Resource) error {
	own, _ := s.wire.endpoint(resource)
	assumed, known := assumedEndpoints[resource]
	if !known || own.Path == assumed.Path || s.trusts(resource) {
		return nil
	}
	for _, other := range defaultOrder {
		if endpoint, _ := s.wire.endpoint(other); other != resource && endpoint.Path == own.Path {
			return fmt.Errorf("its path %s is that of %s: %w", own.Path, other, ErrUntrusted)
		}
	}
	return nil
}

// checkEmpty refuses a listing with no readable row if it would remove much.
func (l *listing) checkEmpty(ctx context.Context) error {
	ids, err := l.firstHeld(ctx, l.resource, maxEmptied+1)
	if len(ids) > maxEmptied {
		err = fmt.Errorf("the listing is empty, and more than %d records are held: %w", maxEmptied, ErrUntrusted)
	}
	return cmp.Or(err, l.unreadable)
}

// firstHeld returns the ids of up to limit held records.
func (s *source) firstHeld(ctx context.Context, resource Resource, limit int) (ids []string, err error) {
	for id, err := range s.held(ctx, resource) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
		if len(ids) == limit {
			break
		}
	}
	return ids, nil
}
