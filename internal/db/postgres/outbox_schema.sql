
CREATE TABLE oncekit_outbox_accounts (
  id bigint PRIMARY KEY,
  vendor text NOT NULL,
  name text NOT NULL,
  erasing boolean NOT NULL DEFAULT false,
  owner bigint NOT NULL DEFAULT 0,
  lease bigint NOT NULL DEFAULT 0,
  failures bigint NOT NULL DEFAULT 0,
  exposed bigint NOT NULL DEFAULT 0,
  retry_at bigint NOT NULL DEFAULT 0,
  outage text NOT NULL DEFAULT '',
  UNIQUE (vendor, name)
) WITH (fillfactor = 50);

CREATE TABLE oncekit_outbox_names (
  account bigint NOT NULL,
  name text COLLATE "C" NOT NULL,
  value text NOT NULL,
  PRIMARY KEY (account, name)
);

-- A write's place is its order in its lane: 0 for the head, and NULL once it has left.
CREATE TABLE oncekit_outbox (
  id bigint PRIMARY KEY DEFAULT oncekit_id('oncekit_ids'),
  account bigint NOT NULL,
  replaced bigint NOT NULL DEFAULT 0,
  place bigint,
  created bigint NOT NULL,
  due bigint NOT NULL DEFAULT 0,
  sent_at bigint NOT NULL DEFAULT 0,
  failing_since bigint NOT NULL DEFAULT 0,
  finished bigint NOT NULL DEFAULT 0,
  refusals integer NOT NULL,
  successors integer NOT NULL DEFAULT 0,
  attempts integer NOT NULL DEFAULT 0,
  faults integer NOT NULL DEFAULT 0,
  wants_result boolean NOT NULL,
  refused boolean NOT NULL DEFAULT false,
  stage text COLLATE "C" NOT NULL,
  state text COLLATE "C" NOT NULL DEFAULT 'pending',
  ref text COLLATE "C" NOT NULL,
  lane text COLLATE "C" NOT NULL,
  trace text NOT NULL,
  type text NOT NULL,
  path text NOT NULL,
  if_match text NOT NULL,
  subject text COLLATE "C" NOT NULL,
  reason text NOT NULL DEFAULT '',
  cause text NOT NULL DEFAULT '',
  digest bytea NOT NULL,
  body bytea NOT NULL,
  reply bytea NOT NULL DEFAULT '',
  UNIQUE (ref, account, replaced)
);

CREATE INDEX oncekit_outbox_stage ON oncekit_outbox (account, stage, due, id);

CREATE INDEX oncekit_outbox_lane ON oncekit_outbox (lane, account, place) WHERE place IS NOT NULL;

CREATE INDEX oncekit_outbox_failed ON oncekit_outbox (id) WHERE state IN ('failing', 'parked', 'in doubt');

CREATE SEQUENCE oncekit_outbox_places;

-- A write takes its place as its transaction commits, so queueing locks no lane. Finding the row
-- by its ctid reads nothing that could fail a serializable transaction. \073 is a semicolon.
CREATE FUNCTION oncekit_outbox_place() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET enable_tidscan = on SET jit = off
AS E'BEGIN UPDATE oncekit_outbox SET place = nextval(''oncekit_outbox_places'') WHERE ctid = NEW.ctid\073 RETURN NULL\073 END';

CREATE CONSTRAINT TRIGGER oncekit_outbox_place AFTER INSERT ON oncekit_outbox
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.lane <> '') EXECUTE FUNCTION oncekit_outbox_place();

-- A function, so that an idle outbox needs one statement, and still never scans a table.
CREATE FUNCTION oncekit_outbox_due(accounts bigint[], due_by bigint, results boolean) RETURNS TABLE (account bigint, lease bigint)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET enable_seqscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan
AS E'BEGIN RETURN QUERY SELECT a.id, a.lease FROM oncekit_outbox_accounts a WHERE a.id = ANY(accounts) AND NOT a.erasing AND (
  SELECT true FROM unnest(ARRAY[''review'', ''sending''] || CASE WHEN results THEN ARRAY[''answered''] END
    || CASE WHEN a.retry_at <= due_by THEN ARRAY[''ready'', ''retry''] END) s
  WHERE (SELECT w.due FROM oncekit_outbox w WHERE w.account = a.id AND w.stage = s ORDER BY w.due LIMIT 1) <= due_by
  LIMIT 1)\073 END';
