//go:build unix

package crash

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience bounds each wait. It is many times the 5 seconds after which a dead
// process's claims are taken over.
const patience = 2 * time.Minute

var listening = regexp.MustCompile(`msg=listening address=(\S+)\n`)

// replica is one place in which a mirror runs, and is started again after each kill.
type replica struct {
	t         *testing.T
	args, env []string
	logPath   string
	cmd       *exec.Cmd
	// url is nil while no process is known to listen.
	url atomic.Pointer[string]
	// inFlight counts the deliveries that await its answer.
	inFlight atomic.Int64
}

// startReplicas returns once n of a mirror are listening.
func startReplicas(t *testing.T, binary, source string, env []string, n int) []*replica {
	replicas := make([]*replica, n)
	for i := range replicas {
		replicas[i] = newReplica(t, binary, source, env)
		replicas[i].start()
	}
	for _, r := range replicas {
		r.awaitListening()
	}
	return replicas
}

func newReplica(t *testing.T, binary, source string, env []string) *replica {
	r := &replica{t: t, args: []string{binary, "-listen", "127.0.0.1:0", "-db", source}, env: env, logPath: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		if r.cmd != nil && r.cmd.ProcessState == nil {
			_, _ = r.cmd.Process.Kill(), r.cmd.Wait()
		}
		if t.Failed() {
			t.Logf("a replica's last log:\n%.3000s", r.log())
		}
	})
	return r
}

func (r *replica) log() string {
	text, err := os.ReadFile(r.logPath)
	require.NoError(r.t, err)
	return string(text)
}

func (r *replica) start() {
	file, err := os.Create(r.logPath)
	require.NoError(r.t, err)
	r.cmd = exec.Command(r.args[0], r.args[1:]...) //nolint:gosec // The test built it.
	r.cmd.Env, r.cmd.Stderr = append(os.Environ(), r.env...), file
	require.NoError(r.t, r.cmd.Start())
	require.NoError(r.t, file.Close())
}

func (r *replica) awaitListening() {
	require.Eventually(r.t, func() bool { return listening.MatchString(r.log()) }, patience, 2*time.Millisecond, "it does not listen")
	r.url.Store(new("http://" + listening.FindStringSubmatch(r.log())[1]))
}

// kill fails the test if the process had ended by itself.
func (r *replica) kill() {
	r.url.Store(nil)
	require.NoError(r.t, r.cmd.Process.Kill())
	require.EqualError(r.t, r.cmd.Wait(), "signal: killed")
}

func (r *replica) terminate() {
	require.NoError(r.t, r.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(r.t, r.cmd.Wait(), "SIGTERM is a clean exit")
}

type totals struct {
	Pending, Parked int
}

func (r *replica) health(t require.TestingT) totals {
	response, err := http.Get(*r.url.Load() + "/healthz")
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	h := totals{-1, -1}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&h))
	return h
}

// settle waits until nothing is pending.
func (r *replica) settle() totals {
	require.EventuallyWithT(r.t, func(c *assert.CollectT) { assert.Zero(c, r.health(c).Pending) }, patience, 100*time.Millisecond)
	return r.health(r.t)
}
