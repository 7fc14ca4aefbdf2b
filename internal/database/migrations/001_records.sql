-- The last batch that each process has delivered. One that is sent again is ignored.
CREATE TABLE sluice_writers (
	writer   TEXT PRIMARY KEY,
	sequence BIGINT NOT NULL,
	seen     BIGINT NOT NULL
);

-- Batches that are delivered, and not yet summed into the tables below.
CREATE TABLE sluice_batches (
	id     {{serial key}},
	format BIGINT NOT NULL,
	cut    BIGINT NOT NULL,
	data   {{bytes}} NOT NULL
);

-- Usage is kept for each hour, and again for its whole day, under hour 0.
-- Rule '' has every request once. Any other rule has what it charged.
CREATE TABLE sluice_ledger (
	day                BIGINT NOT NULL,
	hour               BIGINT NOT NULL,
	rule               TEXT NOT NULL,
	client             TEXT NOT NULL,
	tenant             TEXT NOT NULL,
	plan               TEXT NOT NULL,
	model              TEXT NOT NULL,
	target             TEXT NOT NULL,
	requests           BIGINT NOT NULL,
	failed             BIGINT NOT NULL,
	refused            BIGINT NOT NULL,
	input_tokens       BIGINT NOT NULL,
	cached_tokens      BIGINT NOT NULL,
	cache_write_tokens BIGINT NOT NULL,
	output_tokens      BIGINT NOT NULL,
	estimated          BIGINT NOT NULL,
	cost_billionths    BIGINT NOT NULL,
	PRIMARY KEY (day, hour, rule, client, tenant, plan, model, target)
) {{clustered}};

-- The days of the ledger. Once a day is rolled up, only its whole is kept.
CREATE TABLE sluice_ledger_days (
	day       BIGINT PRIMARY KEY,
	date      TEXT NOT NULL,
	rolled_up BIGINT NOT NULL DEFAULT 0
);

-- The hours of the ledger, so that a report can seek each one.
CREATE TABLE sluice_ledger_hours (
	day  BIGINT NOT NULL,
	hour BIGINT NOT NULL,
	PRIMARY KEY (day, hour)
);

-- The billing day that each client last showed. A request without one changes nothing.
CREATE TABLE sluice_billing_days (
	client      TEXT PRIMARY KEY,
	billing_day BIGINT NOT NULL,
	seen        BIGINT NOT NULL
) {{clustered}};

CREATE TABLE sluice_refusal_log (
	minute      BIGINT NOT NULL,
	client      TEXT NOT NULL,
	tenant      TEXT NOT NULL,
	address     TEXT NOT NULL,
	rule        TEXT NOT NULL,
	limit_name  TEXT NOT NULL,
	status      BIGINT NOT NULL,
	code        TEXT NOT NULL,
	degraded    BIGINT NOT NULL,
	first_time  BIGINT NOT NULL,
	last_time   BIGINT NOT NULL,
	count       BIGINT NOT NULL,
	ids_kept    BIGINT NOT NULL,
	request_ids TEXT NOT NULL,
	PRIMARY KEY (minute, client, tenant, address, rule, limit_name, status, code, degraded)
) {{clustered}};
CREATE INDEX sluice_refusal_log_by_client ON sluice_refusal_log (client, minute);

-- Times for which records are known to be missing.
CREATE TABLE sluice_gaps (
	kind      TEXT NOT NULL,
	cause     TEXT NOT NULL,
	client    TEXT NOT NULL,
	from_time BIGINT NOT NULL,
	to_time   BIGINT NOT NULL,
	count     BIGINT NOT NULL,
	PRIMARY KEY (kind, cause, client, from_time)
);

-- The views are the contract that docs/records.md describes.

CREATE VIEW sluice_usage_daily AS
SELECT l.day, d.date, client, tenant, plan, model, target, requests, failed, refused,
	input_tokens, cached_tokens, cache_write_tokens, output_tokens, estimated, cost_billionths
FROM sluice_ledger_days d JOIN sluice_ledger l ON l.day = d.day
WHERE hour = 0 AND rule = '';

CREATE VIEW sluice_usage_hourly AS
SELECT hour, l.day, d.date, client, tenant, plan, model, target, requests, failed, refused,
	input_tokens, cached_tokens, cache_write_tokens, output_tokens, estimated, cost_billionths
FROM sluice_ledger_days d JOIN sluice_ledger l ON l.day = d.day
WHERE hour <> 0 AND rule = '' AND rolled_up = 0;

CREATE VIEW sluice_rule_usage_daily AS
SELECT l.day, d.date, rule, client, tenant, plan, model, target, requests, failed, refused,
	input_tokens, cached_tokens, cache_write_tokens, output_tokens, estimated, cost_billionths
FROM sluice_ledger_days d JOIN sluice_ledger l ON l.day = d.day
WHERE hour = 0 AND rule <> '';

CREATE VIEW sluice_refusals AS
SELECT minute, first_time, last_time, client, tenant, address, rule, limit_name, status, code, degraded, count, request_ids
FROM sluice_refusal_log;

CREATE VIEW sluice_losses AS
SELECT kind, cause, client, from_time, to_time, count
FROM sluice_gaps;
