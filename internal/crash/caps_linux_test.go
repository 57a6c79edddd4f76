package crash

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

// memoryCap counts all of a process's writable memory, touched or not.
const memoryCap = 512 << 20

// limit has the kernel cap a resource of the running process, until lift is called.
func (r *replica) limit(resource int, most uint64) (lift func()) {
	var usual unix.Rlimit
	require.NoError(r.t, unix.Prlimit(r.cmd.Process.Pid, resource, nil, &usual))
	set := func(to unix.Rlimit) { require.NoError(r.t, unix.Prlimit(r.cmd.Process.Pid, resource, &to, nil)) }
	set(unix.Rlimit{Cur: most, Max: usual.Max})
	return func() { set(usual) }
}

func TestMirrorWhoseFilesCannotGrowLosesAndRepeatsNothing(t *testing.T) {
	crashRun(t)
	load, finish := mirrorUnderLoad(t, testdb.SQLite(t), 1)
	for range 2 {
		require.Eventually(t, passes(load.acknowledged.Load, 300), patience, time.Millisecond, "no delivery is being taken")
		lift := load.replicas[0].limit(unix.RLIMIT_FSIZE, 256<<10)
		require.Eventually(t, passes(load.retried.Load, 200), patience, time.Millisecond, "no delivery is being refused")
		lift()
	}
	finish()
}

func TestMirrorRefusesWhatIsPastItsLimitsUnderAMemoryCap(t *testing.T) {
	crashRun(t)
	capped := make(chan struct{})
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-r.Context().Done():
		case <-capped:
			w.Header().Set("Content-Encoding", "gzip")
			_, _ = io.Copy(gzip.NewWriter(w), spaces{})
		}
	}))
	t.Cleanup(api.Close)
	vendor := doorloomtest.NewServer(doorloomtest.Config{})
	t.Cleanup(vendor.Close)
	r := startReplicas(t, mirror(t), testdb.SQLite(t).Source, []string{
		"DOORLOOM_WEBHOOK_SECRET=" + vendor.Secret, "DOORLOOM_API_KEY=key", "DOORLOOM_BASE_URL=" + api.URL, "BIRP_WEBHOOK_SECRET=",
	}, 1)[0]
	r.limit(unix.RLIMIT_DATA, memoryCap)
	close(capped)
	hook := *r.url.Load() + "/doorloom"

	var flood sync.WaitGroup
	for range 256 {
		flood.Go(func() {
			// The mirror may close the connection before its answer is read.
			if answer, err := http.Post(hook, "application/json", spaces{}); err == nil { //nolint:gosec // It is the test's own mirror.
				assert.Contains(t, []int{http.StatusRequestEntityTooLarge, http.StatusServiceUnavailable}, answer.StatusCode)
				assert.NoError(t, answer.Body.Close())
			}
		})
	}
	flood.Wait()

	const room = 4<<20 - 256
	causes := map[string]string{
		"max depth":       `"type":"x","data":` + strings.Repeat("[", room),
		"366 nights":      `"type":"rates.changed","window":{"from":"0001-01-01","to":"9999-12-31"}}`,
		"10000 elements":  `"type":"inventory.changed","data":{"units":[{}` + strings.Repeat(",{}", room/3) + `]}}`,
		"longer than 255": `"type":"` + strings.Repeat("x", room) + `"}`,
		"400 digits":      `"type":"booking.changed","data":{"id":1,"pricing":{"total":1e999999999}}}`,
	}
	sequence := 0
	send := func(members string) {
		sequence++
		body := fmt.Appendf(nil, `{"id":"e%[1]d","sequence":%[1]d,%s`, sequence, members)
		status, err := vendor.Send(t.Context(), hook, doorloomtest.Event{Body: body})
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, status)
	}
	for _, members := range causes {
		send(members)
	}
	send(`"type":"booking.changed","data":{"id":1,"revision":1}}`)

	require.Equal(t, totals{Parked: len(causes)}, r.settle())
	require.Eventually(t, func() bool { return strings.Contains(r.log(), "reply is too large") }, patience, 10*time.Millisecond)
	for cause := range causes {
		assert.Contains(t, r.log(), cause)
	}
	r.terminate()
}

// spaces is a body with no end.
type spaces struct{}

func (spaces) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }
