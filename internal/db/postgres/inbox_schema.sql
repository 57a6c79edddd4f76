UPDATE oncekit_schema SET version = 2;

-- An id begins with the server's time, so a standby or a restored copy never gives one out again.
CREATE SEQUENCE oncekit_ids MINVALUE 0 MAXVALUE 2047 CYCLE;

CREATE FUNCTION oncekit_id(regclass) RETURNS bigint LANGUAGE sql
AS 'SELECT (date_part(''epoch'', clock_timestamp()) * 1e6)::bigint * 2048 + nextval($1)';

ALTER TABLE oncekit_accounts
  ALTER id DROP IDENTITY,
  ADD next_catch_up bigint NOT NULL DEFAULT 0,
  ADD failures integer NOT NULL DEFAULT 0,
  ADD paused bigint NOT NULL DEFAULT 0;

ALTER TABLE oncekit_accounts ALTER id SET DEFAULT oncekit_id('oncekit_ids');

-- A replica of version 1 claims rows by the old name, so from here on it only accepts.
ALTER TABLE oncekit_queue RENAME waits TO outages;

DROP FUNCTION oncekit_due;

DROP INDEX oncekit_queue_due;

ALTER TABLE oncekit_queue
  ALTER id DROP IDENTITY,
  ADD state integer NOT NULL DEFAULT 0,
  ADD type text NOT NULL DEFAULT '',
  ADD trace text NOT NULL DEFAULT '',
  ADD cause text NOT NULL DEFAULT '',
  ADD needs text NOT NULL DEFAULT '',
  ADD record text COLLATE "C" NOT NULL DEFAULT '',
  ADD failing_since bigint NOT NULL DEFAULT 0,
  ADD began bigint NOT NULL DEFAULT 0,
  ADD note bytea NOT NULL DEFAULT '';

ALTER TABLE oncekit_queue ALTER id SET DEFAULT oncekit_id('oncekit_ids');

-- A row that was retried under version 1 has kept its reason, with no failure counted.
UPDATE oncekit_queue SET
  reason = CASE WHEN attempts + outages = 0 AND due < 9223372036854775807 THEN '' ELSE reason END,
  state = CASE WHEN due = 9223372036854775807 THEN 4 WHEN owner <> 0 THEN 2 WHEN reason <> '' THEN 3 ELSE stage END,
  began = CASE WHEN stage = 1 THEN received ELSE 0 END,
  needs = CASE WHEN stage = 1 THEN 'After' ELSE '' END
WHERE owner <> 0 OR reason <> '' OR stage <> 0 OR due = 9223372036854775807;

CREATE INDEX oncekit_queue_due ON oncekit_queue (account, state, due);

CREATE INDEX oncekit_queue_record ON oncekit_queue (account, record) WHERE record <> '';

-- A function can turn scans off for itself, so the poll needs no transaction.
CREATE FUNCTION oncekit_heads(bigint[]) RETURNS TABLE (account bigint, state integer, due bigint)
LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off SET search_path FROM CURRENT
AS 'SELECT a, s, q.due FROM unnest($1) a, generate_series(0, 4) s,
  LATERAL (SELECT due FROM oncekit_queue WHERE account = a AND state = s ORDER BY due LIMIT 1) q';

CREATE TABLE oncekit_outcomes (
  account bigint NOT NULL,
  event_id text COLLATE "C" NOT NULL,
  ref text COLLATE "C" NOT NULL,
  type text NOT NULL,
  outcome text NOT NULL,
  attempts integer NOT NULL,
  reason text NOT NULL,
  received bigint NOT NULL,
  finished bigint NOT NULL,
  PRIMARY KEY (account, event_id, ref)
);

CREATE TABLE oncekit_handlers (
  account bigint NOT NULL,
  name text NOT NULL,
  expires bigint NOT NULL,
  lapsed boolean NOT NULL DEFAULT false,
  PRIMARY KEY (account, name)
) WITH (fillfactor = 50);

CREATE TABLE oncekit_erased (
  id bigint PRIMARY KEY,
  vendor text NOT NULL,
  name text NOT NULL
);

-- The default compression is the largest cost of storing a long event. A server that has no lz4 keeps it. \073 is a semicolon.
DO E'BEGIN EXECUTE ''ALTER TABLE oncekit_queue ALTER payload SET COMPRESSION lz4''\073
EXCEPTION WHEN syntax_error OR feature_not_supported THEN NULL\073 END';
