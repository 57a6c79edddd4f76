package postgres

import "github.com/oncekit/oncekit/internal/inbox/store"

// inboxFilter takes the arguments of a filter.
const inboxFilter = ` FROM $schema.oncekit_queue WHERE account = ANY($1::bigint[]) AND state = ANY($2::int[])
	AND $3::int IN (-1, (reason <> '')::int) AND id BETWEEN $4 AND $5 AND $6::text IN ('', type) AND strpos(reason, $7) > 0
	AND $8::text IN ('', ` + inboxCause + `) AND received >= $9 AND received < $10`

// inboxCause stands in the reason for a row that was parked on arrival.
const inboxCause = `coalesce(nullif(cause, ''), reason)`

// inboxLookup takes an event id and a ref, as $2 and $3.
const inboxLookup = ` WHERE account = ANY($1::bigint[]) AND (event_id = $2 OR (event_id = '' AND ref = $3))`

func purgeFrom(table string) string {
	return `DELETE FROM $schema.` + table + ` WHERE ctid = ANY(ARRAY(SELECT ctid FROM $schema.` + table + ` WHERE account = $1 LIMIT $2 FOR UPDATE))`
}

var inboxStatements = store.Statements{
	FindAccount:   `SELECT ` + store.AccountColumns + ` FROM $schema.oncekit_accounts WHERE vendor = $1 AND name = $2`,
	InsertAccount: `INSERT INTO $schema.oncekit_accounts (vendor, name, swept, lease) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
	ReadAccounts: `SELECT ` + store.AccountColumns + `,
		coalesce((SELECT ref FROM $schema.oncekit_seen WHERE account = a.id AND ref > 's' ORDER BY ref DESC LIMIT 1), '')
		FROM $schema.oncekit_accounts a WHERE id = ANY($1::bigint[])`,
	TakeLease: `UPDATE $schema.oncekit_accounts SET runner = $2, lease = ` + Now + ` + $4
		WHERE id = $1 AND (runner = 0 OR lease < ` + Now + ` + $3) RETURNING ` + store.AccountColumns,
	RenewLease: `UPDATE $schema.oncekit_accounts SET lease = ` + Now + ` + $3 WHERE id = $1 AND runner = $2`,
	EndLease: `UPDATE $schema.oncekit_accounts SET runner = 0, recovered = $3, failure = $4, next_catch_up = $5, failures = $6
		WHERE id = $1 AND runner = $2`,
	Pause: `UPDATE $schema.oncekit_accounts SET paused = $2 WHERE id = $1 AND paused < $2`,

	Bury: []string{`WITH gone AS (DELETE FROM $schema.oncekit_accounts WHERE vendor = $1 AND name = $2 RETURNING id, vendor, name)
		INSERT INTO $schema.oncekit_erased SELECT * FROM gone`},
	Buried:   `SELECT id FROM $schema.oncekit_erased WHERE vendor = $1 AND name = $2`,
	IsBuried: `SELECT 1 FROM $schema.oncekit_erased WHERE id = $1`,
	Purge: []string{
		purgeFrom("oncekit_queue"), purgeFrom("oncekit_marks"), purgeFrom("oncekit_seen"), purgeFrom("oncekit_outcomes"), purgeFrom("oncekit_handlers"),
	},
	Remains:   `SELECT 1 FROM $schema.oncekit_queue WHERE account = $1 LIMIT 1`,
	Anonymise: `UPDATE $schema.oncekit_erased SET vendor = '', name = '' WHERE id = $1`,

	Undeclared: `SELECT unnest($1::bigint[]) EXCEPT SELECT account FROM $schema.oncekit_handlers
		WHERE name = ANY($2::text[]) AND NOT lapsed AND expires > (SELECT ` + Now + ` + $3) GROUP BY account HAVING count(*) = cardinality($2::text[])`,
	Declare: `WITH live AS (SELECT id FROM $schema.oncekit_accounts WHERE id = ANY($1::bigint[]) FOR KEY SHARE)
		INSERT INTO $schema.oncekit_handlers SELECT id, name, ` + Now + ` + $3 FROM live, unnest($2::text[]) name ORDER BY 1, 2
		ON CONFLICT (account, name) DO UPDATE SET expires = excluded.expires, lapsed = false`,
	Inherit: `WITH fresh AS (SELECT id, vendor FROM $schema.oncekit_accounts
			WHERE id = $1 AND NOT EXISTS (SELECT FROM $schema.oncekit_handlers WHERE account = $1) FOR KEY SHARE)
		INSERT INTO $schema.oncekit_handlers SELECT fresh.id, h.name, ` + Now + ` + $2, true FROM fresh
		JOIN $schema.oncekit_accounts l ON l.vendor = fresh.vendor AND l.name = '' JOIN $schema.oncekit_handlers h ON h.account = l.id
		ORDER BY 2 ON CONFLICT DO NOTHING`,
	Declared: `SELECT account, name, 0 FROM $schema.oncekit_handlers WHERE account = ANY($1::bigint[]) AND name <> ALL($2::text[])
		UNION ALL SELECT id, '', paused FROM $schema.oncekit_accounts WHERE id = ANY($1::bigint[]) AND paused <> 0`,
	Lapse: []string{`WITH gone AS (DELETE FROM $schema.oncekit_handlers WHERE lapsed AND expires < ` + Now + ` + $1)
		UPDATE $schema.oncekit_handlers SET lapsed = true, expires = ` + Now + ` + $2 WHERE NOT lapsed AND expires < ` + Now + ` + $1`},

	Heads: `SELECT *, ` + Now + ` + $2 FROM $schema.oncekit_heads($1::bigint[])`,
	Wake: `UPDATE $schema.oncekit_queue SET state = stage % 2 WHERE id = ANY(ARRAY(
		SELECT id FROM $schema.oncekit_queue WHERE account = ANY($1::bigint[]) AND state = 3 AND due <= $2 LIMIT $3 FOR UPDATE SKIP LOCKED))`,
	Expire: `UPDATE $schema.oncekit_queue SET state = stage % 2, owner = 0, due = received,
			crashes = crashes + (owner NOT IN (0, $4) AND crashes < 2)::int
		WHERE id = ANY(ARRAY(SELECT id FROM $schema.oncekit_queue
			WHERE account = ANY($1::bigint[]) AND state = 2 AND due <= (SELECT ` + Now + ` + $2)
			AND (owner <> $4 OR id NOT IN (SELECT unnest($5::bigint[]))) LIMIT $3 FOR UPDATE SKIP LOCKED))`,
	Busy: `SELECT 1 FROM $schema.oncekit_queue WHERE account = ANY($1::bigint[]) AND state <= $4
		AND (state = 2 OR needs = '' OR needs = ANY($2::text[]) OR due < $3) LIMIT 1`,
	Renew: `UPDATE $schema.oncekit_queue SET due = (SELECT ` + Now + ` + $3) WHERE id = ANY(ARRAY(
		SELECT id FROM $schema.oncekit_queue WHERE id = ANY($2::bigint[]) AND owner = $1 FOR UPDATE SKIP LOCKED))`,
	Release: `UPDATE $schema.oncekit_queue SET owner = 0, due = (SELECT ` + Now + ` + $3) WHERE id = ANY($2::bigint[]) AND owner = $1 AND stage = $4`,
	Leave: `UPDATE $schema.oncekit_queue SET owner = 0, state = stage % 2, needs = $3, due = $4
		WHERE id = ANY($2::bigint[]) AND owner = $1 AND stage = $5`,
	Crashes: `UPDATE $schema.oncekit_queue SET crashes = $4 WHERE id = $2 AND owner = $1 AND stage = $3`,
	Defer: `UPDATE $schema.oncekit_queue SET owner = 0, crashes = 0, state = $4, due = $5, attempts = $6, outages = $7, failing_since = $8,
		reason = $9, cause = $10, record = CASE stage WHEN 0 THEN $11 ELSE record END WHERE id = $2 AND owner = $1 AND stage = $3`,
	Owns:   `SELECT 1 FROM $schema.oncekit_queue WHERE id = $2 AND owner = $1 AND stage = $3`,
	Finish: `DELETE FROM $schema.oncekit_queue WHERE id = $2 AND owner = $1 AND stage = 1`,
	Behind: `WITH behind AS MATERIALIZED (SELECT id FROM $schema.oncekit_queue
			WHERE account = $1 AND record = ANY($2::text[]) AND record <> '' AND state + 0 = 4 AND stage = 0)
		SELECT ` + store.RowColumns + ` FROM $schema.oncekit_queue
		WHERE id = ANY(ARRAY(SELECT id FROM behind WHERE id > $3 ORDER BY id LIMIT $4)) ORDER BY id`,

	Marks:        `SELECT k, (SELECT data FROM $schema.oncekit_marks WHERE account = $1 AND key = k) FROM unnest($2::text[]) k`,
	MarksBetween: `SELECT key, data FROM $schema.oncekit_marks WHERE account = $1 AND key > $2 AND key < $3 ORDER BY key LIMIT $4`,
	SaveMarks:    `INSERT INTO $schema.oncekit_marks VALUES ($1, $2, $3) ON CONFLICT (account, key) DO UPDATE SET data = excluded.data`,
	Sequences:    `SELECT ref FROM $schema.oncekit_seen WHERE account = $1 AND ref > $2 ORDER BY ref LIMIT $3`,
	Unapplied:    `SELECT ref FROM $schema.oncekit_queue WHERE account = $1 AND stage = 0 AND ref > 's' AND ref < 't' ORDER BY ref`,
	Tasks:        `SELECT ref, CASE state WHEN 4 THEN id ELSE 0 END FROM $schema.oncekit_queue WHERE account = $1 AND ref > 't' AND (state <> 2 OR reason <> '')`,
	SweepStep:    `SELECT ref FROM $schema.oncekit_seen WHERE account = $1 AND ref >= $2 AND ref < $3 ORDER BY ref LIMIT 1 OFFSET $4`,
	Sweep: `DELETE FROM $schema.oncekit_seen s WHERE account = $1 AND ref >= $2 AND ref < $3 AND at < $4
		AND coalesce((SELECT finished FROM $schema.oncekit_outcomes WHERE account = $1 AND event_id = s.event_id AND ref = s.ref), at) < $4
		AND ref NOT IN (SELECT ref FROM $schema.oncekit_queue WHERE account = $1 AND ref >= $2 AND ref < $3) RETURNING ref, event_id`,
	SweepOutcome: `DELETE FROM $schema.oncekit_outcomes WHERE ctid = ANY(ARRAY(
		SELECT (SELECT ctid FROM $schema.oncekit_outcomes WHERE account = $1 AND event_id = k.e AND ref = k.r) FROM unnest($2::text[], $3::text[]) k (e, r)))`,
	Swept: `UPDATE $schema.oncekit_accounts SET forgotten = $2, swept = $3 WHERE id = $1`,

	Tally: `SELECT account, count(*) FILTER (WHERE state < 4), count(*) FILTER (WHERE state < 4 AND reason <> ''),
		count(*) FILTER (WHERE state >= 4), count(*) FILTER (WHERE state = 5), coalesce(min(received) FILTER (WHERE state < 4), 0)
		FROM $schema.oncekit_queue WHERE account = ANY($1::bigint[]) GROUP BY account`,
	Count:  `SELECT count(*)` + inboxFilter,
	Causes: `SELECT ` + inboxCause + `, count(*), min(received)` + inboxFilter + ` GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100`,
	List:   `SELECT ` + store.ItemColumns + `, CASE $12::int WHEN 1 THEN payload END` + inboxFilter + ` ORDER BY id LIMIT $11`,
	Pick:   `SELECT id` + inboxFilter + ` AND state <> 2 ORDER BY id LIMIT $11 FOR UPDATE`,
	Requeue: `UPDATE $schema.oncekit_queue SET state = stage % 2, due = $2, attempts = 0, outages = 0, failing_since = 0, reason = '', cause = '',
		began = CASE $3::int WHEN 1 THEN 0 ELSE began END WHERE id = ANY($1::bigint[])`,
	Conclude: `INSERT INTO $schema.oncekit_outcomes SELECT account, event_id, ref, type, $2, attempts, reason, received, $3
		FROM $schema.oncekit_queue WHERE id = ANY($1::bigint[]) AND ref < 't' ON CONFLICT DO NOTHING`,
	Delete:   `DELETE FROM $schema.oncekit_queue WHERE id = ANY($1::bigint[])`,
	Waiting:  `SELECT ` + store.ItemColumns + `, payload FROM $schema.oncekit_queue` + inboxLookup,
	Finished: `SELECT account, event_id, ref, type, outcome, attempts, reason, received, finished FROM $schema.oncekit_outcomes` + inboxLookup,
	Seen:     `SELECT account, ref, at FROM $schema.oncekit_seen WHERE account = ANY($1::bigint[]) AND event_id = $2`,
}
