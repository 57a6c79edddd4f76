package console

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the templates and the style sheet
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/oncekit/oncekit/kit"
)

var (
	//go:embed pages.html
	pagesHTML string
	//go:embed style.css
	style string

	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) }, //nolint:gosec // It is the embedded file.
		"states": func() []kit.State { return openStates },
		"table":  func(s source, items []kit.Item) table { return table{s, items} },
		"class":  func(s kit.State) string { return strings.ReplaceAll(string(s), " ", "-") },
		"stamp":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"ago":    ago, "span": span, "number": number, "plural": plural, "clip": clip,
	}).Parse(pagesHTML))

	styleHash = sha256.Sum256([]byte(style))
	policy    = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// page is a template of pages.html with its data, and what the frame around it shows.
type page struct {
	Template, Title string
	// Notice is shown above the page, and Query in the search box.
	Notice, Query string
	Data          any
}

func setHeaders(h http.Header) {
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// render writes nothing if it returns an error.
func render(w http.ResponseWriter, status int, p page) error {
	var html bytes.Buffer
	for _, name := range []string{"top", p.Template, "bottom"} {
		if err := templates.ExecuteTemplate(&html, name, p); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // It fails only if the browser has left.
	return nil
}

// number groups the digits of n by thousands.
func number(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// span gives a duration in one unit.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return plural(int64(d/day), "day")
}

func ago(t time.Time) string {
	d := time.Since(t)
	if d < 0 {
		return "in " + span(-d)
	}
	return span(d) + " ago"
}

// clip shortens text to at most limit characters and an ellipsis.
func clip(limit int, text string) string {
	clipped := fmt.Sprintf("%.*s", limit, text)
	if len(clipped) < len(text) {
		clipped += "…"
	}
	return strings.ToValidUTF8(clipped, "\uFFFD")
}
