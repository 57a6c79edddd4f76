package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/oncekit/oncekit/kit"
)

// sourceTimeout is how long a page that shows every source waits for one. It leaves
// time for the page's other reads.
const sourceTimeout = readTimeout / 2

// source is a receiver or an outbox.
type source struct {
	op kit.Operator
	// Name is the operator's, numbered if an earlier one has it too.
	Name   string
	Outbox bool
}

func newSources(operators []kit.Operator) ([]source, error) {
	if len(operators) == 0 || slices.Contains(operators, nil) {
		return nil, errors.New("console: Config.Operators needs at least one receiver or outbox, and no nil")
	}
	var sources []source
	seen := map[string]int{}
	for _, op := range operators {
		name := op.Name()
		s := source{op: op, Name: name, Outbox: strings.HasSuffix(name, "outbox")}
		seen[name]++
		if seen[name] > 1 {
			s.Name = fmt.Sprint(name, " ", seen[name])
		}
		sources = append(sources, s)
	}
	return sources, nil
}

// Noun is what s calls an item.
func (s source) Noun() string {
	if s.Outbox {
		return "write"
	}
	return "event"
}

// Items reads as "1 event" or "1,200 writes".
func (s source) Items(n int64) string { return plural(n, s.Noun()) }

// Link leads to one of the pages of s.
func (s source) Link(page string) link { return link{"page": page, "of": s.Name} }

// ListLink leads to the items in a state. An empty account means any.
func (s source) ListLink(state kit.State, account string) link {
	return s.Link("list").With("state", string(state)).With("account", account)
}

// ItemLink leads to an item that is not finished.
func (s source) ItemLink(item kit.Item) link {
	return s.Link("item").With("account", item.Account).With("id", fmt.Sprint(item.ID))
}

// selection returns the source and the filter that a link names.
func (c *console) selection(here link) (source, kit.Filter, error) {
	i := slices.IndexFunc(c.sources, func(s source) bool { return s.Name == here["of"] })
	if i < 0 {
		return source{}, kit.Filter{}, refusal{http.StatusNotFound, "There is no such receiver or outbox."}
	}
	filter, err := here.filter()
	return c.sources[i], filter, err
}

// answer is what one source said, or why it could not.
type answer[T any] struct {
	Source source
	Value  T
	Err    error
}

// askAll asks the sources side by side, so that one that fails or hangs hides no other.
func askAll[T any](ctx context.Context, sources []source, ask func(context.Context, kit.Operator) (T, error)) []answer[T] {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	answers := make([]answer[T], len(sources))
	var asking sync.WaitGroup
	for i, s := range sources {
		asking.Go(func() {
			value, err := ask(ctx, s.op)
			answers[i] = answer[T]{s, value, err}
		})
	}
	asking.Wait()
	return answers
}
