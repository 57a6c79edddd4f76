package console

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/oncekit/oncekit/kit"
)

const (
	itemsPerPage = 50
	// maxPayload is how many characters of a payload are shown.
	maxPayload = 64 << 10
)

// table is some of a source's items.
type table struct {
	Source source
	Items  []kit.Item
}

type listPage struct {
	table
	Here    link
	State   kit.State
	Tabs    []tab
	Count   int64
	Causes  []kit.Cause
	Actions []action
	Pager   pager
}

type tab struct {
	State kit.State
	Count int64
	Link  link
}

func (c *console) list(ctx context.Context, here link) (page, error) {
	here = here.With("id", "")
	s, filter, err := c.selection(here)
	if err != nil {
		return page{}, err
	}
	after, err := here.number("after")
	if err != nil {
		return page{}, err
	}
	p := listPage{Here: here.selected(), State: filter.State, Actions: actionsFor(s, filter.State)}
	p.Source = s
	if p.Tabs, err = countStates(ctx, s, p.Here, filter); err != nil {
		return page{}, err
	}
	p.Count = p.Tabs[slices.Index(openStates, filter.State)].Count
	if filter.Cause != "" {
		if p.Count, err = s.op.Count(ctx, filter); err != nil {
			return page{}, err
		}
	}
	if filter.Cause == "" && filter.State != kit.StatePending && after == 0 {
		if p.Causes, err = s.op.Causes(ctx, filter); err != nil {
			return page{}, err
		}
	}
	if p.Items, err = s.op.List(ctx, filter, after, itemsPerPage+1); err != nil {
		return page{}, err
	}
	var next int64
	if len(p.Items) > itemsPerPage {
		p.Items = p.Items[:itemsPerPage]
		next = p.Items[itemsPerPage-1].ID
	}
	p.Pager = newPager(here, next)
	return page{Template: "list", Title: s.Name + ": " + string(filter.State), Notice: doneNotice(s, here), Data: p}, nil
}

// countStates counts what filter matches in each state, whatever the cause.
func countStates(ctx context.Context, s source, here link, filter kit.Filter) ([]tab, error) {
	var tabs []tab
	filter.Cause = ""
	for _, filter.State = range openStates {
		n, err := s.op.Count(ctx, filter)
		if err != nil {
			return nil, err
		}
		tabs = append(tabs, tab{filter.State, n, here.With("state", string(filter.State)).With("cause", "")})
	}
	return tabs, nil
}

type itemPage struct {
	Source  source
	Item    kit.Item
	Actions []action
	// Here selects this item alone, in its present state, and Shown is its fingerprint.
	Here         link
	Shown        shown
	ShowPayloads bool
	Payload      string
}

func (c *console) item(ctx context.Context, here link) (page, error) {
	s, filter, err := c.selection(here)
	if err != nil {
		return page{}, err
	}
	if filter.ID == 0 {
		return page{}, invalid("id")
	}
	items, err := s.op.List(ctx, filter, 0, 1)
	if err != nil {
		return page{}, err
	}
	if len(items) == 0 {
		return page{}, refusal{http.StatusNotFound, "That " + s.Noun() + " is no longer waiting. Search for its id to see how it ended."}
	}
	item := items[0]
	p := itemPage{
		Source: s, Item: item, Actions: actionsFor(s, item.State), ShowPayloads: c.showPayloads,
		Here: s.ItemLink(item).With("state", string(item.State)), Shown: newShown(1, items),
	}
	if c.showPayloads {
		p.Payload = readable(item.Body)
	}
	return page{Template: "item", Title: s.Name + ": " + s.Noun() + " " + item.Ref, Data: p}, nil
}

func readable(payload []byte) string {
	var indented bytes.Buffer
	if len(payload) <= maxPayload && json.Indent(&indented, payload, "", "  ") == nil {
		payload = indented.Bytes()
	}
	return clip(maxPayload, string(payload))
}

type searchPage struct {
	Answers []answer[[]kit.Item]
	Found   bool
}

func (c *console) search(ctx context.Context, here link) page {
	var p searchPage
	id := here["q"]
	if strings.TrimSpace(id) != "" {
		p.Answers = askAll(ctx, c.sources, func(ctx context.Context, op kit.Operator) ([]kit.Item, error) { return lookup(ctx, op, id) })
	}
	for _, a := range p.Answers {
		p.Found = p.Found || len(a.Value) > 0
	}
	return page{Template: "search", Title: "Search", Query: id, Data: p}
}

// lookup forgives the spaces that come with a pasted id.
func lookup(ctx context.Context, op kit.Operator, id string) ([]kit.Item, error) {
	items, err := op.Lookup(ctx, "", id)
	if trimmed := strings.TrimSpace(id); err == nil && len(items) == 0 && trimmed != id {
		return op.Lookup(ctx, "", trimmed)
	}
	return items, err
}
