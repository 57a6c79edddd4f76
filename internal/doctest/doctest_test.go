// Package doctest keeps the manual in step with the code.
package doctest

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	root    = os.DirFS("../..")
	goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")
)

// files returns the text of each file with this extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != extension {
			return err
		}
		text, err := fs.ReadFile(root, name)
		found[name] = string(text)
		return err
	}))
	require.NotEmpty(t, found)
	return found
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Each block must be a passage of a Go file, which the build then compiles.
func TestCodeInTheDocsIsCompiledCode(t *testing.T) {
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(squeeze(regexp.MustCompile(`(?m)^\s*//.*$`).ReplaceAllString(code, "")))
	}
	blocks := 0
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			blocks++
			inSource := strings.Contains(compiled.String(), squeeze(block[1]))
			assert.True(t, inSource, "%s has code that is in no Go file:\n%s", page, block[1])
		}
	}
	require.NotZero(t, blocks)
}

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	for page, text := range files(t, ".md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#\s]+)(#[^)]*)?\)`).FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			_, err := fs.Stat(root, path.Join(path.Dir(page), link[1]))
			assert.NoError(t, err, "a link in %s", page)
		}
	}
}
