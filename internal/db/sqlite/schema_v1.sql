CREATE TABLE oncekit_schema (version integer NOT NULL);

INSERT INTO oncekit_schema (version) VALUES (1);

CREATE TABLE oncekit_accounts (
  id integer PRIMARY KEY,
  vendor text NOT NULL,
  name text NOT NULL,
  progress text NOT NULL DEFAULT '',
  runner bigint NOT NULL DEFAULT 0,
  lease bigint NOT NULL DEFAULT 0,
  recovered bigint NOT NULL DEFAULT 0,
  failure text NOT NULL DEFAULT '',
  swept bigint NOT NULL DEFAULT 0,
  forgotten bigint NOT NULL DEFAULT 0,
  UNIQUE (vendor, name)
);

CREATE TABLE oncekit_seen (
  account bigint NOT NULL,
  ref text NOT NULL,
  event_id text NOT NULL,
  at bigint NOT NULL,
  PRIMARY KEY (account, ref)
) WITHOUT ROWID;

CREATE TABLE oncekit_queue (
  id integer PRIMARY KEY,
  account bigint NOT NULL,
  due bigint NOT NULL,
  owner bigint NOT NULL DEFAULT 0,
  received bigint NOT NULL,
  stage integer NOT NULL DEFAULT 0,
  attempts integer NOT NULL DEFAULT 0,
  waits integer NOT NULL DEFAULT 0,
  crashes integer NOT NULL DEFAULT 0,
  ref text NOT NULL,
  event_id text NOT NULL,
  reason text NOT NULL DEFAULT '',
  payload blob NOT NULL
);

CREATE INDEX oncekit_queue_due ON oncekit_queue (account, due);

CREATE TABLE oncekit_marks (
  account bigint NOT NULL,
  key text NOT NULL,
  data blob NOT NULL,
  PRIMARY KEY (account, key)
) WITHOUT ROWID;
