-- Tables and columns are those of the SQLite store, which explains them, unless a comment here says otherwise.

CREATE TABLE keys (
    key TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    release_digest BYTEA,
    released BOOLEAN NOT NULL DEFAULT false,
    network TEXT NOT NULL,
    seen_at BIGINT NOT NULL,
    spool_bytes BIGINT NOT NULL DEFAULT 0,
    queue_bytes BIGINT NOT NULL DEFAULT 0
) WITH (fillfactor = 70);

-- A row is locked until its commit, so one sum would let one mail through at a time. The relay's own mail is shard -1.
CREATE TABLE totals (shard INTEGER PRIMARY KEY, bytes BIGINT NOT NULL DEFAULT 0);
INSERT INTO totals (shard) SELECT generate_series(-1, 63);
CREATE FUNCTION shard_of(key TEXT) RETURNS INTEGER LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce((ascii(key) * 31 + ascii(substr(key, 2))) % 64, -1) $$;

CREATE TABLE aliases (alias TEXT PRIMARY KEY, key TEXT NOT NULL);
CREATE INDEX aliases_by_key ON aliases (key);
CREATE TABLE approvals (alias TEXT PRIMARY KEY, key TEXT NOT NULL);
CREATE TABLE invites (digest BYTEA PRIMARY KEY, keys_left BIGINT NOT NULL);
CREATE TABLE blocks (target TEXT PRIMARY KEY, reason TEXT NOT NULL, at BIGINT NOT NULL);

CREATE TABLE counters (day BIGINT, name TEXT, count BIGINT NOT NULL, PRIMARY KEY (day, name));
CREATE TABLE correspondents (digest BYTEA PRIMARY KEY, day BIGINT NOT NULL);
CREATE INDEX correspondents_by_day ON correspondents (day);
CREATE TABLE receipts (digest BYTEA PRIMARY KEY, sent BOOLEAN NOT NULL, day BIGINT NOT NULL);
CREATE INDEX receipts_by_day ON receipts (day);

CREATE TABLE spool (
    id BIGSERIAL PRIMARY KEY,
    key TEXT NOT NULL,
    bounce_to TEXT,
    recipient TEXT,
    received_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    for_version_1 BOOLEAN NOT NULL,
    due_at BIGINT NOT NULL DEFAULT 0,
    expires_at BIGINT NOT NULL,
    sealed BYTEA NOT NULL
);
ALTER TABLE spool ALTER sealed SET STORAGE EXTERNAL; -- ciphertext does not compress
CREATE INDEX spool_by_key ON spool (key, due_at, id);
CREATE INDEX spool_by_expiry ON spool (expires_at);

CREATE FUNCTION count_spool() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    whose TEXT := coalesce(new.key, old.key);
    change BIGINT := coalesce(octet_length(new.sealed), -octet_length(old.sealed));
BEGIN
    UPDATE keys SET spool_bytes = spool_bytes + change WHERE key = whose;
    UPDATE totals SET bytes = bytes + change WHERE shard = shard_of(whose);
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER INSERT OR DELETE ON spool FOR EACH ROW EXECUTE FUNCTION count_spool();

CREATE TABLE outbound (
    id BIGSERIAL PRIMARY KEY,
    key TEXT,
    submission BYTEA, -- a gateway chooses it, and TEXT cannot hold every character
    mail_from TEXT,
    queued_at BIGINT NOT NULL,
    raw BYTEA NOT NULL
);

CREATE FUNCTION count_outbound() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    whose TEXT := coalesce(new.key, old.key);
    change BIGINT := coalesce(octet_length(new.raw), -octet_length(old.raw));
BEGIN
    UPDATE keys SET queue_bytes = queue_bytes + change WHERE key = whose;
    UPDATE totals SET bytes = bytes + change WHERE shard = shard_of(whose);
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER INSERT OR DELETE ON outbound FOR EACH ROW EXECUTE FUNCTION count_outbound();

CREATE TABLE deliveries (
    id BIGSERIAL PRIMARY KEY,
    mail BIGINT NOT NULL REFERENCES outbound,
    domain TEXT NOT NULL,
    recipients TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0, -- also the fence: only the latest attempt may renew or settle
    due_at BIGINT,
    leased_until TIMESTAMPTZ, -- by the database's clock; null once the attempt is settled
    dropped BOOLEAN NOT NULL DEFAULT false,
    last_error TEXT
);
CREATE INDEX deliveries_by_time ON deliveries (due_at, domain);
CREATE INDEX deliveries_by_mail ON deliveries (mail);

-- The rest is the cluster's own.

-- The files of `certs/` that must be the same on every node.
CREATE TABLE secrets (name TEXT PRIMARY KEY, pem TEXT NOT NULL);
-- A node has a new id at each start.
CREATE TABLE nodes (id TEXT PRIMARY KEY, alive_until TIMESTAMPTZ NOT NULL);
-- Where each key takes its mail. A row counts only while its node is in `nodes`.
CREATE TABLE sockets (socket TEXT, key TEXT, node TEXT NOT NULL, turn BIGSERIAL, PRIMARY KEY (socket, key));
CREATE INDEX sockets_by_key ON sockets (key, turn);
