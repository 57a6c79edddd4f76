//go:build unix

package crash

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// binaries is a folder that lasts for all the tests.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "oncekit-mirror"); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	m.Run()
}

// crashRun begins each test.
func crashRun(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs and kills processes")
	}
	t.Parallel()
}

var buildMirror = sync.OnceValues(func() (string, error) { return build("../..", "mirror") })

// mirror returns the path of this tree's mirror.
func mirror(t *testing.T) string {
	binary, err := buildMirror()
	require.NoError(t, err)
	return binary
}

// build builds the mirror of the module in a folder.
func build(module, name string) (string, error) {
	binary := filepath.Join(binaries, name)
	cmd := exec.Command("go", "build", "-C", module, "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./examples/mirror") //nolint:gosec // The tests name the folders.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")                                                                          // With cgo, each thread's stack would take 8 MiB of a cap on memory.
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return binary, nil
}
