// Package console is a web page for whoever operates receivers and outboxes. It shows
// which accounts need a person and why, finds an event or a write by its id, and
// retries, discards or resolves what is stuck.
//
// It needs no JavaScript and loads nothing from elsewhere. Its links differ only in
// their query, so it works at any path, with or without [http.StripPrefix].
package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/kit"
)

// readTimeout bounds the reads for one page.
const readTimeout = 10 * time.Second

// Config describes a console.
type Config struct {
	// Operators are the receivers and outboxes to show. At least one is required.
	Operators []kit.Operator
	// Authorize is asked about every request, and is required. See [Password].
	Authorize Authorizer
	// ShowPayloads puts an event's or a write's body on its page. Bodies may hold personal data.
	ShowPayloads bool
	// Logger is told of every action, and who took it. The default is [slog.Default].
	Logger *slog.Logger
}

type console struct {
	sources      []source
	authorize    Authorizer
	showPayloads bool
	log          *slog.Logger
}

// New returns the console's handler. Mount it for both GET and POST.
func New(cfg Config) (http.Handler, error) {
	if cfg.Authorize == nil {
		return nil, errors.New("console: Config.Authorize is required")
	}
	sources, err := newSources(cfg.Operators)
	if err != nil {
		return nil, err
	}
	c := &console{sources, cfg.Authorize, cfg.ShowPayloads, cmp.Or(cfg.Logger, slog.Default())}
	return http.NewCrossOriginProtection().Handler(c), nil
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setHeaders(w.Header())
	user, ok := c.admit(w, r)
	if !ok {
		return
	}
	if err := c.serve(w, r, user); err != nil {
		c.fail(w, r, err)
	}
}

func (c *console) serve(w http.ResponseWriter, r *http.Request, user string) error {
	here, err := parseLink(r.URL.RawQuery)
	if err != nil {
		return err
	}
	switch r.Method {
	case http.MethodPost:
		return c.act(w, r, here, user)
	case http.MethodGet, http.MethodHead:
		ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		p, err := c.read(ctx, here)
		if err != nil {
			return err
		}
		return render(w, http.StatusOK, p)
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		return refusal{http.StatusMethodNotAllowed, "The console takes only GET and POST."}
	}
}

func (c *console) read(ctx context.Context, here link) (page, error) {
	switch here["page"] {
	case "":
		return c.overview(ctx, here)
	case "search":
		return c.search(ctx, here), nil
	case "accounts":
		return c.accounts(ctx, here)
	case "list":
		return c.list(ctx, here)
	case "item":
		return c.item(ctx, here)
	case "confirm":
		return c.confirm(ctx, here)
	}
	return page{}, refusal{http.StatusNotFound, "There is no such page."}
}

// refusal is a request that is wrong, as opposed to an operator that failed.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func (c *console) fail(w http.ResponseWriter, r *http.Request, err error) {
	why, refused := errors.AsType[refusal](err)
	if !refused {
		c.log.ErrorContext(r.Context(), "console request failed", "error", err)
		why = refusal{http.StatusServiceUnavailable, fmt.Sprint("That failed: ", err)}
	}
	if render(w, why.status, page{Template: "error", Title: http.StatusText(why.status), Data: why.text}) != nil {
		http.Error(w, why.text, why.status)
	}
}
