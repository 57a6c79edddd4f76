package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// updatePage puts results in the Markdown tables of a file.
func updatePage(path string, results []result) error {
	page, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(withResults(string(page), results)), 0o600) //nolint:gosec // The same file.
}

// withResults replaces each line of a table that begins with a result's name, and leaves the rest of the page.
func withResults(page string, results []result) string {
	lines := strings.Split(page, "\n")
	for _, r := range results {
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, firstCell(r.name)) }); i >= 0 {
			lines[i] = r.markdown()
		}
	}
	return strings.Join(lines, "\n")
}

func firstCell(name string) string { return "| `" + name + "` |" }

func (r result) markdown() string {
	c := r.cells()
	if c.other != "" {
		c.other += " (" + c.otherName + ")"
	}
	if !r.met() {
		c.goal += ", **missed**"
	}
	return fmt.Sprintf("%s %s | %s | %s | %s |", firstCell(r.name), c.value, c.other, c.ratio, c.goal)
}
