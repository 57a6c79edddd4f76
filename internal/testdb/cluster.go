package testdb

import (
	"bytes"
	_ "embed" // the script
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed cluster
var clusterScript string

// Cluster is a PostgreSQL server of a test's own, which is removed when the test ends.
type Cluster struct {
	Database
	t      testing.TB
	folder string
}

// StartCluster starts one, or skips the test where PostgreSQL is not to be tested.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	Postgres(t)
	return newCluster(t, "start")
}

// Standby starts a server that streams from c.
func (c *Cluster) Standby() *Cluster { return newCluster(c.t, "standby", c.folder) }

// Crash restarts the server with no checkpoint.
func (c *Cluster) Crash() { runCluster(c.t, "crash", c.folder) }

func newCluster(t testing.TB, args ...string) *Cluster {
	folder := runCluster(t, args...)
	t.Cleanup(func() { runCluster(t, "stop", folder) })
	url, err := os.ReadFile(filepath.Join(filepath.Clean(folder), "url"))
	require.NoError(t, err)
	return &Cluster{Database{"pgx", string(bytes.TrimSpace(url))}, t, folder}
}

func runCluster(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-c", clusterScript, "cluster"}, args...)...) //nolint:gosec // The script is this package's own.
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	require.NoError(t, err, "cluster %v", args)
	return string(bytes.TrimSpace(out))
}
