-- How each client last appeared, on any instance. counted_keys is JSON, and has no value that may be a credential.
-- The time is finer than elsewhere, since it decides between two instances' accounts.
CREATE TABLE sluice_seen_clients (
	client       TEXT PRIMARY KEY,
	user_name    TEXT NOT NULL,
	tenant       TEXT NOT NULL,
	plan         TEXT NOT NULL,
	billing_day  BIGINT NOT NULL,
	address      TEXT NOT NULL,
	seen_micros  BIGINT NOT NULL,
	counted_keys TEXT NOT NULL
);
CREATE INDEX sluice_seen_clients_user ON sluice_seen_clients (user_name);
CREATE INDEX sluice_seen_clients_tenant ON sluice_seen_clients (tenant);
CREATE INDEX sluice_seen_clients_address ON sluice_seen_clients (address);

-- Orders to drop cached answers about API keys. Each has a client, or a keyed digest of one key.
CREATE TABLE sluice_purges (
	sequence   BIGINT PRIMARY KEY,
	client     TEXT NOT NULL,
	key_digest TEXT NOT NULL,
	made       BIGINT NOT NULL
);
