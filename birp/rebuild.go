package birp

import (
	"context"
	"fmt"

	"github.com/oncekit/oncekit/internal/inbox"
)

// Rebuild queues every record of these resources, or of all that are held, for
// your handlers again, as after a handler's bug. Run or Drain applies them beside
// live events, and no record goes back to an older state. Records that BIRP no
// longer has are removed. AfterChange runs for each; OnStep and After do not.
// If it fails, call it again.
func (r *Receiver) Rebuild(ctx context.Context, account string, resources ...Resource) error {
	if err := r.cfg.checkHeld(resources...); err != nil {
		return fmt.Errorf("birp: rebuild: %w", err)
	}
	return r.exclusively(ctx, "rebuild", account, func(ctx context.Context, s *source, catchUp *inbox.CatchUp) error {
		queue := func(ctx context.Context, findings []finding, _ bool) error {
			items, err := itemsOf(findings)
			if err != nil {
				return err
			}
			return catchUp.Queue(ctx, items, catchUp.Progress, true)
		}
		rebuild := survey{source: s, only: resources, rebuild: true, saved: progress{}, report: queue}
		if err := rebuild.run(ctx); err != nil {
			return err
		}
		return inbox.ErrNotNeeded // It does not count as a reconcile.
	})
}
