-- Times are milliseconds since 1970. Large values come last in a row, so that reading the rest is cheap.

CREATE TABLE keys (
    key TEXT PRIMARY KEY,
    version INTEGER NOT NULL, -- the highest it has used
    release_digest BLOB,
    released INTEGER NOT NULL DEFAULT 0,
    network TEXT NOT NULL,
    seen_at INTEGER NOT NULL,
    spool_bytes INTEGER NOT NULL DEFAULT 0,
    queue_bytes INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- One row. `bytes` is the spool and the queue together.
CREATE TABLE totals (bytes INTEGER NOT NULL, probes INTEGER NOT NULL) STRICT;
INSERT INTO totals VALUES (0, 0);

CREATE TABLE aliases (alias TEXT PRIMARY KEY, key TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX aliases_by_key ON aliases (key);
CREATE TABLE approvals (alias TEXT PRIMARY KEY, key TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE invites (digest BLOB PRIMARY KEY, keys_left INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE blocks (target TEXT PRIMARY KEY, reason TEXT NOT NULL, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE counters (day INTEGER, name TEXT, count INTEGER NOT NULL, PRIMARY KEY (day, name)) STRICT, WITHOUT ROWID;
-- A key, and a proven sender who wrote to it.
CREATE TABLE correspondents (digest BLOB PRIMARY KEY, day INTEGER NOT NULL) STRICT, WITHOUT ROWID;
-- A key, a submission and a recipient: what makes a second submission harmless.
CREATE TABLE receipts (digest BLOB PRIMARY KEY, sent INTEGER NOT NULL, day INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE spool (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,
    bounce_to TEXT,
    recipient TEXT,
    received_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    for_version_1 INTEGER NOT NULL,
    due_at INTEGER NOT NULL DEFAULT 0,
    expires_at INTEGER NOT NULL,
    sealed BLOB NOT NULL
) STRICT;
CREATE INDEX spool_by_key ON spool (key, due_at);
CREATE INDEX spool_by_expiry ON spool (expires_at);
CREATE TRIGGER spooled AFTER INSERT ON spool BEGIN
    UPDATE keys SET spool_bytes = spool_bytes + length(new.sealed) WHERE key = new.key;
    UPDATE totals SET bytes = bytes + length(new.sealed);
END;
CREATE TRIGGER unspooled AFTER DELETE ON spool BEGIN
    UPDATE keys SET spool_bytes = spool_bytes - length(old.sealed) WHERE key = old.key;
    UPDATE totals SET bytes = bytes - length(old.sealed);
END;

CREATE TABLE outbound (
    id INTEGER PRIMARY KEY,
    key TEXT, -- null, with the next two, for the relay's own mail
    submission TEXT,
    mail_from TEXT,
    queued_at INTEGER NOT NULL,
    raw BLOB NOT NULL
) STRICT;
CREATE INDEX own_mail ON outbound (id) WHERE key IS NULL;
CREATE TRIGGER queued AFTER INSERT ON outbound BEGIN
    UPDATE keys SET queue_bytes = queue_bytes + length(new.raw) WHERE key = new.key;
    UPDATE totals SET bytes = bytes + length(new.raw);
END;
CREATE TRIGGER unqueued AFTER DELETE ON outbound BEGIN
    UPDATE keys SET queue_bytes = queue_bytes - length(old.raw) WHERE key = old.key;
    UPDATE totals SET bytes = bytes - length(old.raw);
END;

CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    mail INTEGER NOT NULL REFERENCES outbound,
    domain TEXT NOT NULL,
    recipients TEXT NOT NULL, -- JSON
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER, -- null while leased
    dropped INTEGER NOT NULL DEFAULT 0,
    last_error TEXT
) STRICT;
CREATE INDEX deliveries_by_time ON deliveries (due_at, domain);
CREATE INDEX deliveries_by_mail ON deliveries (mail);
