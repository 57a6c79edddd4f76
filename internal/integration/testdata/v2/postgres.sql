SET check_function_bodies = false;
CREATE FUNCTION oncekit_heads(bigint[]) RETURNS TABLE(account bigint, state integer, due bigint)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET search_path FROM CURRENT
    AS $_$SELECT a, s, q.due FROM unnest($1) a, generate_series(0, 4) s,
  LATERAL (SELECT due FROM oncekit_queue WHERE account = a AND state = s ORDER BY due LIMIT 1) q$_$;
CREATE FUNCTION oncekit_id(regclass) RETURNS bigint
    LANGUAGE sql
    AS $_$SELECT (date_part('epoch', clock_timestamp()) * 1e6)::bigint * 2048 + nextval($1)$_$;
CREATE FUNCTION oncekit_outbox_due(accounts bigint[], due_by bigint, results boolean) RETURNS TABLE(account bigint, lease bigint)
    LANGUAGE plpgsql STABLE
    SET search_path FROM CURRENT
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$BEGIN RETURN QUERY SELECT a.id, a.lease FROM oncekit_outbox_accounts a WHERE a.id = ANY(accounts) AND NOT a.erasing AND (
  SELECT true FROM unnest(ARRAY['review', 'sending'] || CASE WHEN results THEN ARRAY['answered'] END
    || CASE WHEN a.retry_at <= due_by THEN ARRAY['ready', 'retry'] END) s
  WHERE (SELECT w.due FROM oncekit_outbox w WHERE w.account = a.id AND w.stage = s ORDER BY w.due LIMIT 1) <= due_by
  LIMIT 1); END$$;
CREATE FUNCTION oncekit_outbox_place() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path FROM CURRENT
    SET enable_seqscan TO 'off'
    SET enable_tidscan TO 'on'
    SET jit TO 'off'
    AS $$BEGIN UPDATE oncekit_outbox SET place = nextval('oncekit_outbox_places') WHERE ctid = NEW.ctid; RETURN NULL; END$$;
CREATE SEQUENCE oncekit_ids
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    MAXVALUE 2047
    CACHE 1
    CYCLE;
CREATE TABLE oncekit_accounts (
    id bigint DEFAULT oncekit_id('oncekit_ids'::regclass) NOT NULL,
    vendor text NOT NULL,
    name text NOT NULL,
    progress text DEFAULT ''::text NOT NULL,
    runner bigint DEFAULT 0 NOT NULL,
    lease bigint DEFAULT 0 NOT NULL,
    recovered bigint DEFAULT 0 NOT NULL,
    failure text DEFAULT ''::text NOT NULL,
    swept bigint DEFAULT 0 NOT NULL,
    forgotten bigint DEFAULT 0 NOT NULL,
    next_catch_up bigint DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    paused bigint DEFAULT 0 NOT NULL
);
CREATE TABLE oncekit_erased (
    id bigint NOT NULL,
    vendor text NOT NULL,
    name text NOT NULL
);
CREATE TABLE oncekit_handlers (
    account bigint NOT NULL,
    name text NOT NULL,
    expires bigint NOT NULL,
    lapsed boolean DEFAULT false NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE oncekit_marks (
    account bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
)
WITH (fillfactor='70');
CREATE TABLE oncekit_outbox (
    id bigint DEFAULT oncekit_id('oncekit_ids'::regclass) NOT NULL,
    account bigint NOT NULL,
    replaced bigint DEFAULT 0 NOT NULL,
    place bigint,
    created bigint NOT NULL,
    due bigint DEFAULT 0 NOT NULL,
    sent_at bigint DEFAULT 0 NOT NULL,
    failing_since bigint DEFAULT 0 NOT NULL,
    finished bigint DEFAULT 0 NOT NULL,
    refusals integer NOT NULL,
    successors integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    faults integer DEFAULT 0 NOT NULL,
    wants_result boolean NOT NULL,
    refused boolean DEFAULT false NOT NULL,
    stage text NOT NULL COLLATE pg_catalog."C",
    state text DEFAULT 'pending'::text NOT NULL COLLATE pg_catalog."C",
    ref text NOT NULL COLLATE pg_catalog."C",
    lane text NOT NULL COLLATE pg_catalog."C",
    trace text NOT NULL,
    type text NOT NULL,
    path text NOT NULL,
    if_match text NOT NULL,
    subject text NOT NULL COLLATE pg_catalog."C",
    reason text DEFAULT ''::text NOT NULL,
    cause text DEFAULT ''::text NOT NULL,
    digest bytea NOT NULL,
    body bytea NOT NULL,
    reply bytea DEFAULT '\x'::bytea NOT NULL
);
CREATE TABLE oncekit_outbox_accounts (
    id bigint NOT NULL,
    vendor text NOT NULL,
    name text NOT NULL,
    erasing boolean DEFAULT false NOT NULL,
    owner bigint DEFAULT 0 NOT NULL,
    lease bigint DEFAULT 0 NOT NULL,
    failures bigint DEFAULT 0 NOT NULL,
    exposed bigint DEFAULT 0 NOT NULL,
    retry_at bigint DEFAULT 0 NOT NULL,
    outage text DEFAULT ''::text NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE oncekit_outbox_names (
    account bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE SEQUENCE oncekit_outbox_places
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE oncekit_outcomes (
    account bigint NOT NULL,
    event_id text NOT NULL COLLATE pg_catalog."C",
    ref text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    outcome text NOT NULL,
    attempts integer NOT NULL,
    reason text NOT NULL,
    received bigint NOT NULL,
    finished bigint NOT NULL
);
CREATE TABLE oncekit_queue (
    id bigint DEFAULT oncekit_id('oncekit_ids'::regclass) NOT NULL,
    account bigint NOT NULL,
    due bigint NOT NULL,
    owner bigint DEFAULT 0 NOT NULL,
    received bigint NOT NULL,
    stage integer DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    outages integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    ref text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL,
    reason text DEFAULT ''::text NOT NULL,
    payload bytea NOT NULL,
    state integer DEFAULT 0 NOT NULL,
    type text DEFAULT ''::text NOT NULL,
    trace text DEFAULT ''::text NOT NULL,
    cause text DEFAULT ''::text NOT NULL,
    needs text DEFAULT ''::text NOT NULL,
    record text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    failing_since bigint DEFAULT 0 NOT NULL,
    began bigint DEFAULT 0 NOT NULL,
    note bytea DEFAULT '\x'::bytea NOT NULL
);
CREATE TABLE oncekit_schema (
    version integer NOT NULL
);
CREATE TABLE oncekit_seen (
    account bigint NOT NULL,
    ref text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL,
    at bigint NOT NULL
);
INSERT INTO oncekit_accounts VALUES (1, 'doorloom', 'a', '{"cursor":1}', 0, 1790845205000000, 1790845200000000, '', 1790845200000000, 0, 0, 0, 0);
INSERT INTO oncekit_accounts VALUES (3, 'birp', 'a', '{"order":{"full":"2026-10-01T09:00:00Z"},"product":{"since":"2026-10-01T08:55:00Z","full":"2026-10-01T09:00:00Z"},"stock_level":{"full":"2026-10-01T09:00:00Z"}}', 0, 1790845205000000, 1790845200000000, '', 1790845200000000, 0, 0, 0, 0);
INSERT INTO oncekit_accounts VALUES (3684513224299982848, 'doorloom', 'b', '', 0, 0, 0, '', 1790845200000000, 0, 0, 0, 0);
INSERT INTO oncekit_handlers VALUES (3684513224299982848, 'After', 1799078902821701, false);
INSERT INTO oncekit_marks VALUES (1, 'booking/1', '\x7b2273657175656e6365223a312c227265766973696f6e223a337d');
INSERT INTO oncekit_marks VALUES (1, 'property/1/availability.changed/2026-10', '\x5b302c302c302c302c302c302c302c302c302c332c332c332c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c305d');
INSERT INTO oncekit_marks VALUES (1, 'property/1/availability.changed', '\x7b2273657175656e6365223a337d');
INSERT INTO oncekit_marks VALUES (1, 'booking/6', '\x7b2273657175656e6365223a362c227265766973696f6e223a317d');
INSERT INTO oncekit_marks VALUES (3, 'product/p2', '\x7b2264656c65746564223a22323032362d31302d30315430393a31303a30305a222c2276657273696f6e223a317d');
INSERT INTO oncekit_marks VALUES (3, 'product/p1', '\x7b2268656c64223a747275652c22757064617465645f6174223a22323032362d31302d30315430393a31303a30305a222c2268617368223a2277376d72634644516f58502d4c2d624532586b50222c22616c697665223a22323032362d31302d30315430393a31303a30305a222c2276657273696f6e223a317d');
INSERT INTO oncekit_marks VALUES (3684513224299982848, 'property/1/availability.changed', '\x7b2273657175656e6365223a327d');
INSERT INTO oncekit_marks VALUES (3684513224299982848, 'property/1/availability.changed/2026-10', '\x5b302c302c302c302c302c302c302c302c312c322c322c322c312c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c302c305d');
INSERT INTO oncekit_outbox VALUES (3684513224794494979, 8926410519609711995, 0, NULL, 1790845200000000, 1790845200000000, 0, 0, 1790845200000000, 0, 0, 0, 0, false, false, 'done', 'sent', 'done', 'room', '', 'POST /v1/notifications', '', '', '', '', '', '\xfde6f88471f23e05fc9bef4c528b5a7c', '\x', '\x');
INSERT INTO oncekit_outbox VALUES (3684513224874606597, 8926410519609711995, 0, 6, 1790845200000000, 0, 0, 0, 0, 0, 0, 0, 0, false, false, 'waiting', 'pending', 'next', 'room', '', 'POST /v1/notifications', '/v1/notifications', '', '', '', '', '\x893cb670c44388d73567b76a2ffac9cd', '\x7b2261626f7574223a226e657874227d', '\x');
INSERT INTO oncekit_outbox VALUES (3684513224859242500, 8926410519609711995, 0, 0, 1790845200000000, 1790845200935741, 1790845200000000, 0, 0, 0, 0, 1, 0, false, false, 'retry', 'failing', 'lost', 'room', '', 'POST /v1/notifications', '/v1/notifications', '', '', 'POST /v1/notifications: read tcp 127.0.0.1:50266->127.0.0.1:36849: read: connection reset by peer', 'POST /…/notifications: read tcp …:…>…:…: read: connection reset by peer', '\xfe6880240ce37724f3295a1226cdbc72', '\x7b2261626f7574223a226c6f7374227d', '\x');
INSERT INTO oncekit_outbox_accounts VALUES (8926410519609711995, 'doolae', 'a', false, 0, 0, 1, 1, 0, 'POST /v1/notifications: read tcp 127.0.0.1:50266->127.0.0.1:36849: read: connection reset by peer');
INSERT INTO oncekit_outcomes VALUES (3684513224299982848, 'e2', 's0000000000000000002', 'availability.changed', 'applied', 0, '', 1790845200000000, 1790845200000000);
INSERT INTO oncekit_outcomes VALUES (3684513224299982848, 'e1', 's0000000000000000001', 'availability.changed', 'applied', 0, '', 1790845200000000, 1790845200000000);
INSERT INTO oncekit_queue VALUES (5, 1, 1790845200000000, 0, 1790845200000000, 0, 0, 0, 0, 's0000000000000000005', 'e5', '', '\x7b226964223a226535222c2273657175656e6365223a352c2274797065223a22626f6f6b696e672e6368616e676564222c2277696e646f77223a6e756c6c2c2264617461223a7b226964223a352c227265766973696f6e223a317d7d', 0, '', '', '', '', '', 0, 0, '\x');
INSERT INTO oncekit_queue VALUES (10, 3, 1790845200000000, 0, 1790845200000000, 0, 0, 0, 0, 'ib4', 'b4', '', '\x7b226964223a226234222c2274797065223a226f726465722e636f6e6669726d6564222c226f636375727265645f6174223a22323032362d31302d30315430393a31313a30305a222c2264617461223a7b226964223a226f31222c22757064617465645f6174223a22323032362d31302d30315430393a31313a30305a222c226e223a31317d7d', 0, '', '', '', '', '', 0, 0, '\x');
INSERT INTO oncekit_queue VALUES (4, 1, 1790845200945770, 0, 1790845200000000, 1, 1, 0, 0, 's0000000000000000006', 'e6', 'broken', '\x7b226964223a226536222c2273657175656e6365223a362c2274797065223a22626f6f6b696e672e6368616e676564222c2277696e646f77223a6e756c6c2c2264617461223a7b226964223a362c227265766973696f6e223a317d7d', 3, '', '', '', 'After', '', 0, 1790845200000000, '\x');
INSERT INTO oncekit_queue VALUES (3, 1, 9223372036854775807, 0, 1790845200000000, 0, 1, 0, 0, 's0000000000000000004', 'e4', 'broken', '\x7b226964223a226534222c2273657175656e6365223a342c2274797065223a22626f6f6b696e672e6368616e676564222c2277696e646f77223a6e756c6c2c2264617461223a7b226964223a342c227265766973696f6e223a317d7d', 4, '', '', '', '', '', 0, 0, '\x');
INSERT INTO oncekit_queue VALUES (7, 3, 9223372036854775807, 0, 1790845200000000, 0, 1, 0, 0, 'ib3', 'b3', 'birp: invalid event: occurred_at is missing', '\x7b226964223a226233222c2274797065223a2270726f647563742e75706461746564227d', 4, '', '', '', '', '', 0, 0, '\x');
INSERT INTO oncekit_queue VALUES (8, 3, 1790845205000000, 2, 1790845200000000, 0, 0, 0, 0, 't7ed98ce62f610a7e579aa5fcb64d9a48', '', '', '\x7b227265736f75726365223a2270726f64756374222c226964223a227039222c22726f77223a7b226964223a227039222c226e223a392c22757064617465645f6174223a22323032362d31302d30315430393a30303a30305a227d7d', 2, '', '', '', '', '', 0, 0, '\x');
INSERT INTO oncekit_queue VALUES (3684513224559570946, 3684513224299982848, 1790845200656675, 0, 1790845200000000, 1, 1, 0, 0, 's0000000000000000001', 'e1', 'broken', '\x7b226964223a226531222c2273657175656e6365223a312c2274797065223a22617661696c6162696c6974792e6368616e676564222c2270726f7065727479223a7b22646f6f726c6f6f6d5f6964223a317d2c2277696e646f77223a7b2266726f6d223a22323032362d31302d3039222c22746f223a22323032362d31302d3133227d2c2264617461223a7b226461746573223a5b7b2264617465223a22323032362d31302d3039222c22617661696c61626c655f756e697473223a317d2c7b2264617465223a22323032362d31302d3130222c22617661696c61626c655f756e697473223a317d2c7b2264617465223a22323032362d31302d3131222c22617661696c61626c655f756e697473223a317d2c7b2264617465223a22323032362d31302d3132222c22617661696c61626c655f756e697473223a317d2c7b2264617465223a22323032362d31302d3133222c22617661696c61626c655f756e697473223a317d5d7d7d', 3, 'availability.changed', '', 'broken', 'After', '', 1790845200000000, 1790845200000000, '\x5b7b2266726f6d223a22323032362d31302d3039222c22746f223a22323032362d31302d3039227d2c7b2266726f6d223a22323032362d31302d3133222c22746f223a22323032362d31302d3133227d5d');
INSERT INTO oncekit_schema VALUES (2);
INSERT INTO oncekit_seen VALUES (1, 's0000000000000000001', 'e1', 1790845200000000);
INSERT INTO oncekit_seen VALUES (1, 's0000000000000000003', 'e3', 1790845200000000);
INSERT INTO oncekit_seen VALUES (1, 's0000000000000000004', 'e4', 1790845200000000);
INSERT INTO oncekit_seen VALUES (1, 's0000000000000000006', 'e6', 1790845200000000);
INSERT INTO oncekit_seen VALUES (1, 's0000000000000000005', 'e5', 1790845200000000);
INSERT INTO oncekit_seen VALUES (3, 'ib2', 'b2', 1790845200000000);
INSERT INTO oncekit_seen VALUES (3, 'ib3', 'b3', 1790845200000000);
INSERT INTO oncekit_seen VALUES (3, 'ib1', 'b1', 1790845200000000);
INSERT INTO oncekit_seen VALUES (3, 'ib4', 'b4', 1790845200000000);
INSERT INTO oncekit_seen VALUES (3684513224299982848, 's0000000000000000002', 'e2', 1790845200000000);
INSERT INTO oncekit_seen VALUES (3684513224299982848, 's0000000000000000001', 'e1', 1790845200000000);
SELECT pg_catalog.setval('oncekit_ids', 5, true);
SELECT pg_catalog.setval('oncekit_outbox_places', 6, true);
ALTER TABLE ONLY oncekit_accounts
    ADD CONSTRAINT oncekit_accounts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY oncekit_accounts
    ADD CONSTRAINT oncekit_accounts_vendor_name_key UNIQUE (vendor, name);
ALTER TABLE ONLY oncekit_erased
    ADD CONSTRAINT oncekit_erased_pkey PRIMARY KEY (id);
ALTER TABLE ONLY oncekit_handlers
    ADD CONSTRAINT oncekit_handlers_pkey PRIMARY KEY (account, name);
ALTER TABLE ONLY oncekit_marks
    ADD CONSTRAINT oncekit_marks_pkey PRIMARY KEY (account, key);
ALTER TABLE ONLY oncekit_outbox_accounts
    ADD CONSTRAINT oncekit_outbox_accounts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY oncekit_outbox_accounts
    ADD CONSTRAINT oncekit_outbox_accounts_vendor_name_key UNIQUE (vendor, name);
ALTER TABLE ONLY oncekit_outbox_names
    ADD CONSTRAINT oncekit_outbox_names_pkey PRIMARY KEY (account, name);
ALTER TABLE ONLY oncekit_outbox
    ADD CONSTRAINT oncekit_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY oncekit_outbox
    ADD CONSTRAINT oncekit_outbox_ref_account_replaced_key UNIQUE (ref, account, replaced);
ALTER TABLE ONLY oncekit_outcomes
    ADD CONSTRAINT oncekit_outcomes_pkey PRIMARY KEY (account, event_id, ref);
ALTER TABLE ONLY oncekit_queue
    ADD CONSTRAINT oncekit_queue_pkey PRIMARY KEY (id);
ALTER TABLE ONLY oncekit_seen
    ADD CONSTRAINT oncekit_seen_pkey PRIMARY KEY (account, ref);
CREATE INDEX oncekit_outbox_failed ON oncekit_outbox USING btree (id) WHERE (state = ANY (ARRAY['failing'::text, 'parked'::text, 'in doubt'::text]));
CREATE INDEX oncekit_outbox_lane ON oncekit_outbox USING btree (lane, account, place) WHERE (place IS NOT NULL);
CREATE INDEX oncekit_outbox_stage ON oncekit_outbox USING btree (account, stage, due, id);
CREATE INDEX oncekit_queue_due ON oncekit_queue USING btree (account, state, due);
CREATE INDEX oncekit_queue_record ON oncekit_queue USING btree (account, record) WHERE (record <> ''::text);
CREATE CONSTRAINT TRIGGER oncekit_outbox_place AFTER INSERT ON oncekit_outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.lane <> ''::text)) EXECUTE FUNCTION oncekit_outbox_place();
