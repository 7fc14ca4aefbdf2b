-- Keys that all instances share. Each is made at its first use.
CREATE TABLE sluice_secrets (
	name  TEXT PRIMARY KEY,
	value {{bytes}} NOT NULL
);

-- Every override, grant, block and reset. A row changes once at most, when it is revoked.
-- sequence and changed are taken from one series, under a lock, so they commit in order.
CREATE TABLE sluice_operator_actions (
	id              TEXT PRIMARY KEY,
	sequence        BIGINT NOT NULL,
	changed         BIGINT NOT NULL,
	kind            TEXT NOT NULL,
	rule            TEXT NOT NULL,
	shown_key       TEXT NOT NULL,
	counted_key     {{bytes}} NOT NULL,
	key_parts       TEXT NOT NULL,
	limits          TEXT NOT NULL,
	limit_name      TEXT NOT NULL,
	amount          BIGINT NOT NULL,
	client          TEXT NOT NULL,
	tenant          TEXT NOT NULL,
	address         TEXT NOT NULL,
	note            TEXT NOT NULL,
	made_by         TEXT NOT NULL,
	made            BIGINT NOT NULL,
	ends            BIGINT,
	revoked         BIGINT NOT NULL,
	revoked_by      TEXT NOT NULL,
	idempotency_key TEXT UNIQUE,
	request_digest  TEXT NOT NULL
);
CREATE UNIQUE INDEX sluice_operator_actions_changed ON sluice_operator_actions (changed);
CREATE UNIQUE INDEX sluice_operator_actions_sequence ON sluice_operator_actions (sequence);
CREATE INDEX sluice_operator_actions_client ON sluice_operator_actions (client);

CREATE VIEW sluice_controls AS
SELECT id, kind, rule, shown_key AS key, limits, limit_name, amount, client, tenant, address,
	note, made_by, made, ends, NULLIF(revoked, 0) AS revoked, revoked_by
FROM sluice_operator_actions;
