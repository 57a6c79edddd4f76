UPDATE oncekit_schema SET version = 2;

ALTER TABLE oncekit_accounts ADD next_catch_up bigint NOT NULL DEFAULT 0;

ALTER TABLE oncekit_accounts ADD failures integer NOT NULL DEFAULT 0;

ALTER TABLE oncekit_accounts ADD paused bigint NOT NULL DEFAULT 0;

-- A process of version 1 claims rows by the old name, so from here on it only accepts.
ALTER TABLE oncekit_queue RENAME waits TO outages;

DROP INDEX oncekit_queue_due;

ALTER TABLE oncekit_queue ADD state integer NOT NULL DEFAULT 0;

ALTER TABLE oncekit_queue ADD type text NOT NULL DEFAULT '';

ALTER TABLE oncekit_queue ADD trace text NOT NULL DEFAULT '';

ALTER TABLE oncekit_queue ADD cause text NOT NULL DEFAULT '';

ALTER TABLE oncekit_queue ADD needs text NOT NULL DEFAULT '';

ALTER TABLE oncekit_queue ADD record text NOT NULL DEFAULT '';

ALTER TABLE oncekit_queue ADD failing_since bigint NOT NULL DEFAULT 0;

ALTER TABLE oncekit_queue ADD began bigint NOT NULL DEFAULT 0;

ALTER TABLE oncekit_queue ADD note blob NOT NULL DEFAULT x'';

-- A row that was retried under version 1 has kept its reason, with no failure counted.
UPDATE oncekit_queue SET
  reason = CASE WHEN attempts + outages = 0 AND due < 9223372036854775807 THEN '' ELSE reason END,
  state = CASE WHEN due = 9223372036854775807 THEN 4 WHEN owner <> 0 THEN 2 WHEN reason <> '' THEN 3 ELSE stage END,
  began = CASE WHEN stage = 1 THEN received ELSE 0 END,
  needs = CASE WHEN stage = 1 THEN 'After' ELSE '' END
WHERE owner <> 0 OR reason <> '' OR stage <> 0 OR due = 9223372036854775807;

CREATE INDEX oncekit_queue_due ON oncekit_queue (account, state, due);

CREATE INDEX oncekit_queue_record ON oncekit_queue (account, record) WHERE record <> '';

-- It is in the order of sequences, and a lookup scans it. In the order of event ids, which are
-- scattered, a commit would write a page for each event.
CREATE TABLE oncekit_outcomes (
  account bigint NOT NULL,
  event_id text NOT NULL,
  ref text NOT NULL,
  type text NOT NULL,
  outcome text NOT NULL,
  attempts integer NOT NULL,
  reason text NOT NULL,
  received bigint NOT NULL,
  finished bigint NOT NULL,
  PRIMARY KEY (account, ref)
) WITHOUT ROWID;

CREATE TABLE oncekit_handlers (
  account bigint NOT NULL,
  name text NOT NULL,
  expires bigint NOT NULL,
  lapsed boolean NOT NULL DEFAULT false,
  PRIMARY KEY (account, name)
) WITHOUT ROWID;

CREATE TABLE oncekit_erased (
  id integer PRIMARY KEY,
  vendor text NOT NULL,
  name text NOT NULL
);
