package sqlite

import "github.com/oncekit/oncekit/internal/inbox/store"

// each returns the test for membership of the list that is argument n.
func each(n string) string { return ` IN (SELECT value FROM json_each(?` + n + `)) ` }

// inboxFilter takes the arguments of a filter.
var inboxFilter = ` WHERE account` + each("1") + `AND state` + each("2") + `AND ?3 IN (-1, reason <> '') AND id BETWEEN ?4 AND ?5
	AND ?6 IN ('', type) AND instr(reason, ?7) > 0 AND ?8 IN ('', ` + inboxCause + `) AND received >= ?9 AND received < ?10`

// inboxCause stands in the reason for a row that was parked on arrival.
const inboxCause = `coalesce(nullif(cause, ''), reason)`

// inboxLookup takes an event id and a ref, as ?2 and ?3.
var inboxLookup = ` WHERE account` + each("1") + `AND (event_id = ?2 OR (event_id = '' AND ref = ?3))`

func purgeFrom(table, key string) string {
	return `DELETE FROM ` + table + ` WHERE account = ?1 AND (` + key + `) IN (SELECT ` + key + ` FROM ` + table + ` WHERE account = ?1 LIMIT ?2)`
}

var inboxStatements = store.Statements{
	FindAccount: `SELECT ` + store.AccountColumns + ` FROM oncekit_accounts WHERE vendor = ?1 AND name = ?2`,
	InsertAccount: `INSERT INTO oncekit_accounts (id, vendor, name, swept)
		VALUES (max(?4, coalesce((SELECT max(id) + 1 FROM oncekit_accounts), 0), coalesce((SELECT max(id) + 1 FROM oncekit_erased), 0)), ?1, ?2, ?3)
		ON CONFLICT DO NOTHING`,
	ReadAccounts: `SELECT ` + store.AccountColumns + `,
		coalesce((SELECT ref FROM oncekit_seen WHERE account = a.id AND ref > 's' ORDER BY ref DESC LIMIT 1), '')
		FROM oncekit_accounts a WHERE id` + each("1"),
	TakeLease:  `UPDATE oncekit_accounts SET runner = ?2, lease = ?4 WHERE id = ?1 AND (runner = 0 OR lease < ?3) RETURNING ` + store.AccountColumns,
	RenewLease: `UPDATE oncekit_accounts SET lease = ?3 WHERE id = ?1 AND runner = ?2`,
	EndLease:   `UPDATE oncekit_accounts SET runner = 0, recovered = ?3, failure = ?4, next_catch_up = ?5, failures = ?6 WHERE id = ?1 AND runner = ?2`,
	Pause:      `UPDATE oncekit_accounts SET paused = ?2 WHERE id = ?1 AND paused < ?2`,

	Bury: []string{
		`INSERT INTO oncekit_erased SELECT id, vendor, name FROM oncekit_accounts WHERE vendor = ?1 AND name = ?2`,
		`DELETE FROM oncekit_accounts WHERE vendor = ?1 AND name = ?2`,
	},
	Buried:   `SELECT id FROM oncekit_erased WHERE vendor = ?1 AND name = ?2`,
	IsBuried: `SELECT 1 FROM oncekit_erased WHERE id = ?1`,
	Purge: []string{
		`DELETE FROM oncekit_queue WHERE id IN (SELECT id FROM oncekit_queue WHERE account = ?1 LIMIT ?2)`,
		purgeFrom("oncekit_marks", "key"), purgeFrom("oncekit_seen", "ref"),
		purgeFrom("oncekit_outcomes", "ref"), purgeFrom("oncekit_handlers", "name"),
	},
	Remains:   `SELECT 1 FROM oncekit_queue WHERE account = ?1 LIMIT 1`,
	Anonymise: `UPDATE oncekit_erased SET vendor = '', name = '' WHERE id = ?1`,

	Undeclared: `SELECT a.value FROM json_each(?1) a WHERE json_array_length(?2) <> (
		SELECT count(*) FROM oncekit_handlers WHERE account = a.value AND +name` + each("2") + `AND NOT lapsed AND expires > ?3)`,
	Declare: `INSERT INTO oncekit_handlers (account, name, expires) SELECT a.id, n.value, ?3 FROM oncekit_accounts a, json_each(?2) n
		WHERE a.id` + each("1") + `ON CONFLICT DO UPDATE SET expires = excluded.expires, lapsed = false`,
	Inherit: `INSERT INTO oncekit_handlers SELECT a.id, h.name, ?2, true FROM oncekit_accounts a
		JOIN oncekit_accounts l ON l.vendor = a.vendor AND l.name = '' JOIN oncekit_handlers h ON h.account = l.id
		WHERE a.id = ?1 AND NOT EXISTS (SELECT 1 FROM oncekit_handlers WHERE account = ?1)`,
	Declared: `SELECT account, name, 0 FROM oncekit_handlers WHERE account` + each("1") + `AND name NOT` + each("2") + `
		UNION ALL SELECT id, '', paused FROM oncekit_accounts WHERE id` + each("1") + `AND paused <> 0`,
	Lapse: []string{
		`DELETE FROM oncekit_handlers WHERE lapsed AND expires < min(?1, ?2)`,
		`UPDATE oncekit_handlers SET lapsed = true, expires = ?2 WHERE expires < ?1`,
	},

	Heads: `SELECT * FROM (
		SELECT a.value, s.value, (SELECT min(due) FROM oncekit_queue WHERE account = a.value AND state = s.value) AS due, ?2
		FROM json_each(?1) a CROSS JOIN json_each('[0,1,2,3,4]') s WHERE EXISTS (SELECT 1 FROM oncekit_queue WHERE account = a.value)
		) WHERE due IS NOT NULL`,
	Wake: `UPDATE oncekit_queue SET state = stage % 2 WHERE id IN (
		SELECT id FROM oncekit_queue WHERE account` + each("1") + `AND state = 3 AND due <= ?2 LIMIT ?3)`,
	Expire: `UPDATE oncekit_queue SET state = stage % 2, owner = 0, due = received, crashes = crashes + (owner NOT IN (0, ?4) AND crashes < 2)
		WHERE id IN (SELECT id FROM oncekit_queue WHERE account` + each("1") + `AND state = 2 AND due <= ?2
			AND (owner <> ?4 OR id NOT` + each("5") + `) LIMIT ?3)`,
	Busy: `SELECT 1 FROM oncekit_queue WHERE account` + each("1") + `AND state <= ?4
		AND (state = 2 OR needs = '' OR needs` + each("2") + `OR due < ?3) LIMIT 1`,
	Renew:   `UPDATE oncekit_queue SET due = ?3 WHERE id` + each("2") + `AND owner = ?1`,
	Release: `UPDATE oncekit_queue SET owner = 0, due = ?3 WHERE id` + each("2") + `AND owner = ?1 AND stage = ?4`,
	Leave:   `UPDATE oncekit_queue SET owner = 0, state = stage % 2, needs = ?3, due = ?4 WHERE id` + each("2") + `AND owner = ?1 AND stage = ?5`,
	Crashes: `UPDATE oncekit_queue SET crashes = ?4 WHERE id = ?2 AND owner = ?1 AND stage = ?3`,
	Defer: `UPDATE oncekit_queue SET owner = 0, crashes = 0, state = ?4, due = ?5, attempts = ?6, outages = ?7, failing_since = ?8,
		reason = ?9, cause = ?10, record = iif(stage = 0, ?11, record) WHERE id = ?2 AND owner = ?1 AND stage = ?3`,
	Owns:   `UPDATE oncekit_queue SET owner = owner WHERE id = ?2 AND owner = ?1 AND stage = ?3`,
	Finish: `DELETE FROM oncekit_queue WHERE id = ?2 AND owner = ?1 AND stage = 1`,
	Behind: `SELECT ` + store.RowColumns + ` FROM oncekit_queue INDEXED BY oncekit_queue_record
		WHERE account = ?1 AND record` + each("2") + `AND record <> '' AND state = 4 AND stage = 0 AND id > ?3 ORDER BY id LIMIT ?4`,

	Marks:        `SELECT value, (SELECT data FROM oncekit_marks WHERE account = ?1 AND key = value) FROM json_each(?2)`,
	MarksBetween: `SELECT key, data FROM oncekit_marks WHERE account = ?1 AND key > ?2 AND key < ?3 ORDER BY key LIMIT ?4`,
	SaveMarks:    `INSERT INTO oncekit_marks VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET data = excluded.data`,
	Sequences:    `SELECT ref FROM oncekit_seen WHERE account = ?1 AND ref > ?2 ORDER BY ref LIMIT ?3`,
	Unapplied:    `SELECT ref FROM oncekit_queue WHERE account = ?1 AND stage = 0 AND ref > 's' AND ref < 't' ORDER BY ref`,
	Tasks:        `SELECT ref, iif(state = 4, id, 0) FROM oncekit_queue WHERE account = ?1 AND ref > 't' AND (state <> 2 OR reason <> '')`,
	SweepStep:    `SELECT ref FROM oncekit_seen WHERE account = ?1 AND ref >= ?2 AND ref < ?3 ORDER BY ref LIMIT 1 OFFSET ?4`,
	Sweep: `DELETE FROM oncekit_seen AS s WHERE account = ?1 AND ref >= ?2 AND ref < ?3 AND at < ?4
		AND coalesce((SELECT finished FROM oncekit_outcomes WHERE account = ?1 AND ref = s.ref), at) < ?4
		AND ref NOT IN (SELECT ref FROM oncekit_queue WHERE account = ?1 AND ref >= ?2 AND ref < ?3) RETURNING ref, event_id`,
	SweepOutcome: `DELETE FROM oncekit_outcomes WHERE account = ?1 AND ref` + each("3"),
	Swept:        `UPDATE oncekit_accounts SET forgotten = ?2, swept = ?3 WHERE id = ?1`,

	Tally: `SELECT account, sum(state < 4), sum(state < 4 AND reason <> ''), sum(state >= 4), sum(state = 5),
		coalesce(min(received) FILTER (WHERE state < 4), 0) FROM oncekit_queue WHERE account` + each("1") + `GROUP BY account`,
	Count:  `SELECT count(*) FROM oncekit_queue` + inboxFilter,
	Causes: `SELECT ` + inboxCause + `, count(*), min(received) FROM oncekit_queue` + inboxFilter + ` GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100`,
	List:   `SELECT ` + store.ItemColumns + `, iif(?12, payload, NULL) FROM oncekit_queue NOT INDEXED` + inboxFilter + ` ORDER BY id LIMIT ?11`,
	Pick:   `SELECT id FROM oncekit_queue NOT INDEXED` + inboxFilter + ` AND state <> 2 ORDER BY id LIMIT ?11`,
	Requeue: `UPDATE oncekit_queue SET state = stage % 2, due = ?2, attempts = 0, outages = 0, failing_since = 0, reason = '', cause = '',
		began = iif(?3, 0, began) WHERE id` + each("1"),
	Conclude: `INSERT OR IGNORE INTO oncekit_outcomes SELECT account, event_id, ref, type, ?2, attempts, reason, received, ?3
		FROM oncekit_queue WHERE id` + each("1") + `AND ref < 't'`,
	Delete:   `DELETE FROM oncekit_queue WHERE id` + each("1"),
	Waiting:  `SELECT ` + store.ItemColumns + `, payload FROM oncekit_queue` + inboxLookup,
	Finished: `SELECT account, event_id, ref, type, outcome, attempts, reason, received, finished FROM oncekit_outcomes` + inboxLookup,
	Seen:     `SELECT account, ref, at FROM oncekit_seen WHERE account` + each("1") + `AND event_id = ?2`,
}
