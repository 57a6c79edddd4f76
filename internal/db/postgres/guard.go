package postgres

import (
	"strconv"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// guard has the application's settings, as the transaction began with them.
type guard struct {
	searchPath, user, role               string
	seqScan, jit, planCache, lockTimeout string
	blocking                             bool
}

func (g *guard) fields() []any {
	return []any{&g.searchPath, &g.user, &g.role, &g.seqScan, &g.jit, &g.planCache, &g.lockTimeout, new(string)}
}

// beginGuard notes the application's settings, and makes the SDK's own. The server's time-outs
// become $1, unless they are shorter, so that a process which freezes loses its locks.
// oncekit.open is reset when the transaction ends, however it does.
const beginGuard = `SELECT current_setting('search_path'), session_user::text, current_setting('role'),
	current_setting('enable_seqscan'), current_setting('jit'), current_setting('plan_cache_mode'), current_setting('lock_timeout'),
	concat(set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
		set_config('lock_timeout', '50ms', true), set_config('oncekit.open', 'yes', true), set_config('tcp_user_timeout', $1::text, true), (
		SELECT count(set_config(name, $1::text, true)) FROM unnest(ARRAY['idle_in_transaction_session_timeout', 'statement_timeout']) name
		WHERE current_setting(name) = '0' OR current_setting(name)::interval > $1::text::interval))`

// slack is how much longer than its handlers a transaction may stand still.
const slack = 3 * time.Second

// Guard implements [db.Dialect].
func (*Dialect) Guard(tx *db.Tx, limit time.Duration) (db.Guard, error) {
	const longest = 24 * 24 * time.Hour // The settings are 32-bit counts of milliseconds.
	bound := strconv.FormatInt((min(limit, longest)+slack).Milliseconds(), 10) + "ms"
	g, _, err := db.First(tx.Session, (*guard).fields, beginGuard, bound)
	return &g, err
}

func (*guard) BlocksCommit() bool { return true }

// blockCommit is run to its end by a commit, as any cursor WITH HOLD is. It fails the commit and
// ends its own session, since a handler's further writes would commit by themselves. query_to_xml
// puts off the check of the right to do so until then.
const blockCommit = `DECLARE oncekit_guard CURSOR WITH HOLD FOR SELECT set_config('role', 'none', true),
	query_to_xml('SELECT pg_terminate_backend(pg_backend_pid())', false, false, ''), current_setting('oncekit.a handler may not commit')`

// Enter takes one round trip. The values are the server's own words for a switch and a duration.
func (g *guard) Enter(s db.Session, block bool) error {
	script := `SET LOCAL enable_seqscan = ` + g.seqScan + `; SET LOCAL jit = ` + g.jit +
		`; SET LOCAL plan_cache_mode = ` + g.planCache + `; SET LOCAL lock_timeout = '` + g.lockTimeout + `'`
	if block {
		g.blocking = true
		script += `; ` + blockCommit
	}
	return s.Do(script)
}

// restore sets the session's values, so it also undoes a SET that was not LOCAL. It
// gives a row if the transaction is still the one that was begun.
const restore = `SELECT WHERE (ARRAY[
	CASE WHEN session_user::text <> $1 THEN set_config('session_authorization', $1, false) END,
	CASE WHEN current_setting('role') <> $2 THEN set_config('role', $2, false) END,
	CASE WHEN current_setting('search_path') <> $3 THEN set_config('search_path', $3, false) END,
	current_setting('oncekit.open', true)])[4] = 'yes'`

func (g *guard) Leave(s db.Session, _ error) (db.Ending, error) {
	open, err := s.Exec(restore, g.user, g.role, g.searchPath)
	if err != nil || open == 1 {
		return db.NotEnded, err
	}
	// The handler may have begun another transaction, whose rollback would bring its settings back.
	if _, err = s.Exec(`ROLLBACK`); err == nil {
		_, err = s.Exec(restore, g.user, g.role, g.searchPath)
	}
	return db.EndedBySQL, err
}

func (g *guard) Close(s db.Session) (err error) {
	if g.blocking {
		_, err = s.Exec(`CLOSE oncekit_guard`)
	}
	return err
}
