
CREATE TABLE oncekit_outbox_accounts (
  id integer PRIMARY KEY,
  vendor text NOT NULL,
  name text NOT NULL,
  erasing integer NOT NULL DEFAULT 0,
  owner integer NOT NULL DEFAULT 0,
  lease integer NOT NULL DEFAULT 0,
  failures integer NOT NULL DEFAULT 0,
  exposed integer NOT NULL DEFAULT 0,
  retry_at integer NOT NULL DEFAULT 0,
  outage text NOT NULL DEFAULT '',
  UNIQUE (vendor, name)
);

CREATE TABLE oncekit_outbox_names (
  account integer NOT NULL,
  name text NOT NULL,
  value text NOT NULL,
  PRIMARY KEY (account, name)
) WITHOUT ROWID;

-- A write's place is its order in its lane: 0 for the head, and NULL once it has left.
CREATE TABLE oncekit_outbox (
  id integer PRIMARY KEY,
  account integer NOT NULL,
  replaced integer NOT NULL DEFAULT 0,
  place integer,
  created integer NOT NULL,
  due integer NOT NULL DEFAULT 0,
  sent_at integer NOT NULL DEFAULT 0,
  failing_since integer NOT NULL DEFAULT 0,
  finished integer NOT NULL DEFAULT 0,
  refusals integer NOT NULL,
  successors integer NOT NULL DEFAULT 0,
  attempts integer NOT NULL DEFAULT 0,
  faults integer NOT NULL DEFAULT 0,
  wants_result integer NOT NULL,
  refused integer NOT NULL DEFAULT 0,
  stage text NOT NULL,
  state text NOT NULL DEFAULT 'pending',
  ref text NOT NULL,
  lane text NOT NULL,
  trace text NOT NULL,
  type text NOT NULL,
  path text NOT NULL,
  if_match text NOT NULL,
  subject text NOT NULL,
  reason text NOT NULL DEFAULT '',
  cause text NOT NULL DEFAULT '',
  digest blob NOT NULL,
  body blob NOT NULL,
  reply blob NOT NULL DEFAULT x'',
  UNIQUE (ref, account, replaced)
);

CREATE INDEX oncekit_outbox_stage ON oncekit_outbox (account, stage, due);

CREATE INDEX oncekit_outbox_lane ON oncekit_outbox (lane, account, place) WHERE place IS NOT NULL;

CREATE INDEX oncekit_outbox_failed ON oncekit_outbox (id) WHERE state = 'failing' OR state = 'parked' OR state = 'in doubt';
