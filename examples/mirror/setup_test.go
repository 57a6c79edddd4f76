package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

const patience, poll = time.Minute, 10 * time.Millisecond

type fixture struct {
	t        *testing.T
	doorloom *doorloomtest.Server
	birp     *birptest.Server
	env      map[string]string
	source   string
	db       *sql.DB
}

func setup(t *testing.T, d testdb.Database) *fixture {
	t.Helper()
	f := &fixture{
		t: t, source: d.Source, db: d.Open(t),
		doorloom: doorloomtest.NewServer(doorloomtest.Config{}),
		birp:     birptest.NewServer(birptest.Config{Resources: map[string]string{"customer": "/customers"}}),
	}
	t.Cleanup(f.doorloom.Close)
	t.Cleanup(f.birp.Close)
	f.env = map[string]string{
		"DOORLOOM_BASE_URL": f.doorloom.URL, "DOORLOOM_API_KEY": f.doorloom.APIKey, "DOORLOOM_WEBHOOK_SECRET": f.doorloom.Secret,
		"BIRP_BASE_URL": f.birp.URL, "BIRP_API_KEY": f.birp.APIKey, "BIRP_WEBHOOK_SECRET": f.birp.Secret,
	}
	return f
}

func (f *fixture) run(ctx context.Context, log *slog.Logger, args ...string) error {
	args = append([]string{"-listen", "127.0.0.1:0", "-db", f.source}, args...)
	return run(ctx, args, func(name string) string { return f.env[name] }, log)
}

// expect waits until a query of one column gives these rows.
func (f *fixture) expect(query string, want ...string) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(c *assert.CollectT) {
		rows, err := f.db.Query(query)
		require.NoError(c, err)
		defer func() { _ = rows.Close() }()
		var got []string
		for rows.Next() {
			got = append(got, "")
			require.NoError(c, rows.Scan(&got[len(got)-1]))
		}
		require.NoError(c, rows.Err())
		require.ElementsMatch(c, want, got)
	}, patience, poll, query)
}

// service is a mirror that runs in this process.
type service struct {
	t       *testing.T
	logPath string
	stop    func()
}

func (f *fixture) start(args ...string) *service {
	s := &service{t: f.t, logPath: filepath.Join(f.t.TempDir(), "log")}
	file, err := os.Create(s.logPath)
	require.NoError(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		done <- f.run(ctx, slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})), args...)
	}()
	s.stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f.t, <-done)
		assert.NoError(f.t, file.Close())
		assert.NotRegexp(f.t, "test-key|test-secret", s.log(), "a credential is in the log")
	})
	f.t.Cleanup(s.stop)
	return s
}

func (s *service) log() string {
	text, err := os.ReadFile(s.logPath)
	require.NoError(s.t, err)
	return string(text)
}

// logged waits for a pattern in the log, and returns its groups.
func (s *service) logged(pattern string) []string {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) { assert.Regexp(c, pattern, s.log()) }, patience, poll)
	return regexp.MustCompile(pattern).FindStringSubmatch(s.log())
}

func (s *service) url(path string) string {
	return "http://" + s.logged(`msg=listening address=(\S+)\n`)[1] + path
}

func (s *service) health(t require.TestingT) (h health) {
	response, err := http.Get(s.url("/healthz"))
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(&h))
	return h
}

// settle waits until nothing is pending.
func (s *service) settle() (h health) {
	require.EventuallyWithT(s.t, func(c *assert.CollectT) { assert.Zero(c, s.health(c).Pending) }, patience, poll)
	return s.health(s.t)
}
