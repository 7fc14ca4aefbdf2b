-- The outbox of webhooks. A row stays until its period is over, even once it is
-- delivered, so that no instance makes the same event again.
CREATE TABLE sluice_outbox (
	id         TEXT PRIMARY KEY,
	series     TEXT NOT NULL,
	threshold  BIGINT NOT NULL,
	body       TEXT NOT NULL,
	created    BIGINT NOT NULL,
	period_end BIGINT NOT NULL,
	state      TEXT NOT NULL DEFAULT 'pending',
	attempts   BIGINT NOT NULL DEFAULT 0,
	due        BIGINT NOT NULL,
	last_error TEXT NOT NULL DEFAULT ''
);
CREATE INDEX sluice_outbox_by_due ON sluice_outbox (state, due);

CREATE VIEW sluice_webhooks AS
SELECT id, body, created, state, attempts, last_error
FROM sluice_outbox;
