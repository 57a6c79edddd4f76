package ecosystem

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doorloom"
)

const pgBouncerConfig = `
[databases]
app = host=%s port=%d dbname=%s user=%s %s connect_query='SET search_path = %s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = %d
default_pool_size = 10
ignore_startup_parameters = extra_float_digits
`

// startPgBouncer returns the URL of a new PgBouncer in transaction mode, before an empty schema.
// With a roundRobin of 1, a client's consecutive transactions get different sessions.
func startPgBouncer(t testing.TB, roundRobin int) string {
	t.Helper()
	program := findProgram(t, "pgbouncer", "/usr/sbin/pgbouncer")
	server, err := pgx.ParseConfig(postgresSchema(t))
	require.NoError(t, err)
	password := ""
	if server.Password != "" {
		password = "password='" + server.Password + "'"
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := free.Addr().(*net.TCPAddr)
	require.NoError(t, free.Close())

	config := fmt.Appendf(nil, pgBouncerConfig, server.Host, server.Port, server.Database, server.User, password, server.RuntimeParams["search_path"], address.Port, roundRobin)
	if os.Geteuid() == 0 {
		config = append(config, "user = nobody\n"...) // It refuses to run as root.
	}
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(path, config, 0o600))
	bouncer := exec.Command(program, "-q", path) //nolint:gosec // The test chose both.
	require.NoError(t, bouncer.Start())
	t.Cleanup(func() {
		require.NoError(t, bouncer.Process.Kill())
		_ = bouncer.Wait()
	})
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil
	}, patience, 10*time.Millisecond, "PgBouncer did not start")
	return "postgres://app@" + address.String() + "/app?sslmode=disable"
}

// findProgram returns the first of the names that is installed, or skips the test.
func findProgram(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip(names[0] + " is not tested: it is not installed")
	return ""
}

// behindPgBouncer takes a parameter of the driver's URL, or "".
func behindPgBouncer(s Stack, setting string) Stack {
	s.Name += "+pgbouncer"
	if setting != "" {
		s.Name += "+" + setting
		setting = "&" + setting
	}
	s.Create = func(t testing.TB) string { return startPgBouncer(t, 1) + setting }
	return s
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	Each(t, []Stack{
		behindPgBouncer(pgxStack, "default_query_exec_mode=exec"),
		behindPgBouncer(pgxStack, "default_query_exec_mode=cache_describe"),
		behindPgBouncer(pgxStack, "default_query_exec_mode=simple_protocol"),
		behindPgBouncer(pgxpoolStack, "default_query_exec_mode=exec"),
		behindPgBouncer(pqStack, ""),
		behindPgBouncer(pqStack, "binary_parameters=yes"),
		behindPgBouncer(pgdriverStack, ""),
	}, Check)
}

func TestStatementCacheBehindPgBouncerIsRefusedByName(t *testing.T) {
	for _, rotation := range []int{0, 1} {
		Each(t, []Stack{pgxStack, pgxTraced, pgxpoolStack}, func(t *testing.T, s Stack) {
			source := startPgBouncer(t, rotation)
			// The second finds more sessions open, and the first one's statements in them.
			_, err := doorloom.NewReceiver(t.Context(), doorloom.ReceiverConfig{DB: s.open(t, source), OnBooking: saveStay})
			require.ErrorContains(t, err, "default_query_exec_mode=exec")
			_, err = doolae.NewOutbox(t.Context(), doolae.OutboxConfig{DB: s.open(t, source)})
			require.ErrorContains(t, err, "default_query_exec_mode=exec")
		})
	}
}
