package console

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/oncekit/oncekit/kit"
)

const (
	// actionTimeout bounds an action, which goes on if the browser leaves.
	actionTimeout = 10 * time.Minute
	// fingerprinted is how many of the oldest items a confirmation identifies one by one.
	fingerprinted = 1000
	sampleSize    = 5
)

// action is a remedy for the items in some states.
type action struct {
	Name, Label string
	// Effect is shown before it is taken, and done after.
	Effect, done string
	// Final is set if it cannot be taken back.
	Final  bool
	states []kit.State
	run    func(kit.Operator, context.Context, kit.Filter) (int64, error)
}

func resolve(happened bool) func(kit.Operator, context.Context, kit.Filter) (int64, error) {
	return func(op kit.Operator, ctx context.Context, f kit.Filter) (int64, error) {
		return op.Resolve(ctx, f, happened)
	}
}

func actions(s source) []action {
	inDoubt := []kit.State{kit.StateInDoubt}
	retry := action{
		Name: "retry", Label: "Retry", done: "Queued again", Effect: "Each is tried again now. If its cause is not mended, it will fail again.",
		states: []kit.State{kit.StateParked, kit.StateFailing}, run: kit.Operator.RetryAll,
	}
	happened := action{
		Name: "happened", Label: "It happened", done: "Marked as applied", Effect: "Each ends as applied, and is not run again. Choose this only if you have seen its effect.",
		Final: true, states: inDoubt, run: resolve(true),
	}
	again := action{
		Name: "again", Label: "Run it again", done: "Queued again", Effect: "Each runs again. If it did happen before, its effect is doubled.",
		Final: true, states: inDoubt, run: resolve(false),
	}
	discard := action{
		Name: "discard", Label: "Discard", done: "Discarded", Effect: "Each ends with no further effect, and its payload is deleted.",
		Final: true, states: []kit.State{kit.StateParked, kit.StateFailing, kit.StateInDoubt}, run: kit.Operator.DiscardAll,
	}
	if s.Outbox {
		happened.Label, happened.done = "It was sent", "Marked as sent"
		happened.Effect = "Each ends as sent, and is not sent again. Choose this only if you have seen it at the vendor."
		again.Label = "Send it"
		again.Effect = "Each is sent again. If the vendor already has it, the vendor will then have it twice."
	}
	return []action{retry, happened, again, discard}
}

func actionsFor(s source, state kit.State) []action {
	return slices.DeleteFunc(actions(s), func(a action) bool { return !slices.Contains(a.states, state) })
}

// doneNotice says what the action that led here did, if one did.
func doneNotice(s source, here link) string {
	n, err := here.number("changed")
	for _, a := range actions(s) {
		if a.Name == here["done"] && err == nil {
			return a.done + ": " + s.Items(n) + "."
		}
	}
	return ""
}

// shown identifies the items that a person was asked about.
type shown struct {
	Count       int64
	Fingerprint string
}

func newShown(count int64, oldest []kit.Item) shown {
	hash := sha256.New()
	for _, item := range oldest {
		// After a restore, an ID alone may name another item.
		_, _ = fmt.Fprintf(hash, "%d %q %q %d\n", item.ID, item.Account, item.Ref, item.CreatedAt.UnixNano())
	}
	return shown{count, fmt.Sprintf("%.12x", hash.Sum(nil))}
}

// Post returns where to post to take an action on the items that here selects.
func (s shown) Post(here link, a action) link {
	return here.selected().With("action", a.Name).With("count", fmt.Sprint(s.Count)).With("fingerprint", s.Fingerprint)
}

// proposal is an action, and the items that it would change now.
type proposal struct {
	table
	Action action
	Filter kit.Filter
	Here   link
	Shown  shown
}

func (c *console) propose(ctx context.Context, here link) (proposal, error) {
	s, filter, err := c.selection(here)
	if err != nil {
		return proposal{}, err
	}
	offered := actionsFor(s, filter.State)
	i := slices.IndexFunc(offered, func(a action) bool { return a.Name == here["action"] })
	if i < 0 {
		return proposal{}, refusal{http.StatusBadRequest, "There is no such action for that state."}
	}
	count, err := s.op.Count(ctx, filter)
	if err != nil {
		return proposal{}, err
	}
	oldest, err := s.op.List(ctx, filter, 0, fingerprinted)
	sample := table{s, oldest[:min(len(oldest), sampleSize)]}
	return proposal{sample, offered[i], filter, here.selected(), newShown(count, oldest)}, err
}

// Back leads to the list that the proposal came from.
func (p proposal) Back() link {
	return p.Here.With("page", "list").With("id", "").With("until", "")
}

func (p proposal) page(notice string) page {
	return page{Template: "confirm", Title: p.Action.Label + ": " + p.Source.Items(p.Shown.Count), Notice: notice, Data: p}
}

// allows reports whether a person who was shown these items has agreed to the proposal.
// A retry harms nothing, so it may go ahead while the items dwindle.
func (p proposal) allows(s shown) bool {
	if p.Action.Final {
		return p.Shown == s
	}
	return p.Shown.Count <= s.Count
}

// confirm leaves out whatever arrives after it is shown.
func (c *console) confirm(ctx context.Context, here link) (page, error) {
	until, err := here.time("until")
	if err != nil {
		return page{}, err
	}
	if now := time.Now().UTC(); here["id"] == "" && (until.IsZero() || until.After(now)) {
		here = here.With("until", now.Format(timeLayout))
	}
	p, err := c.propose(ctx, here)
	return p.page(""), err
}

// act takes an action, or asks again if its items are not those that were shown.
func (c *console) act(w http.ResponseWriter, r *http.Request, here link, user string) error {
	count, err := here.number("count")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), actionTimeout)
	defer cancel()
	p, err := c.propose(ctx, here)
	if err != nil {
		return err
	}
	if p.Shown.Count == 0 || !p.allows(shown{count, here["fingerprint"]}) {
		return render(w, http.StatusConflict, p.page("Nothing was done, because what matches has changed since you looked. This is what matches now."))
	}

	changed, err := p.Action.run(p.Source.op, ctx, p.Filter)
	log := c.log.With("user", user, "action", p.Action.Name, "operator", p.Source.Name, "filter", p.Here.With("page", "").With("of", "").String(), "changed", changed)
	if p.Filter.ID != 0 && len(p.Items) == 1 {
		log = log.With("account", p.Items[0].Account, "ref", p.Items[0].Ref)
	}
	if err != nil {
		log.ErrorContext(ctx, "console action failed", "error", err)
		return refusal{http.StatusServiceUnavailable, fmt.Sprintf("The action failed after changing %s: %v", p.Source.Items(changed), err)}
	}
	log.InfoContext(ctx, "console action")
	// http.Redirect would resolve this against a path that may have lost its prefix.
	w.Header().Set("Location", p.Back().With("cause", "").With("done", p.Action.Name).With("changed", fmt.Sprint(changed)).String())
	w.WriteHeader(http.StatusSeeOther)
	return nil
}
