-- How far a bridge has read. It is written in the transaction that accepts the message.
CREATE TABLE cursors (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;

-- Each channel has deliveries of its own under way, so that one that hangs holds up no other.
ALTER TABLE outbox ADD COLUMN channel TEXT NOT NULL DEFAULT 'email';
DROP INDEX outbox_waiting;
CREATE INDEX outbox_waiting ON outbox (channel, due_at) WHERE state = 'waiting';
-- How many parts of a long chat message have been sent.
ALTER TABLE outbox ADD COLUMN parts_sent INTEGER NOT NULL DEFAULT 0;

-- Mail that has left, and is yet to be put in its mailbox's Sent folder.
CREATE TABLE sent_copies (
    parcel TEXT PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    mailbox TEXT NOT NULL
) WITHOUT ROWID;

-- Where a reply to it goes, for a person who writes one later.
ALTER TABLE messages ADD COLUMN route TEXT;

CREATE TABLE api_tokens (
    name TEXT PRIMARY KEY,
    -- The SHA-256 of the token.
    digest BLOB NOT NULL UNIQUE,
    rights TEXT NOT NULL,
    -- Empty for all of them.
    personas TEXT NOT NULL,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;

-- What has happened in each hour. It names nobody, and outlives the messages that it counts.
CREATE TABLE activity (
    hour INTEGER PRIMARY KEY,
    received INTEGER NOT NULL DEFAULT 0,
    runs INTEGER NOT NULL DEFAULT 0,
    -- From acceptance to the end of the run, summed.
    reply_millis INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    -- Runs and deliveries that were given up on.
    failures INTEGER NOT NULL DEFAULT 0
);
INSERT INTO activity
SELECT received_at / 3600000, count(*), count(finished_at), total(finished_at - received_at), total(input_tokens),
    total(output_tokens), 0
FROM messages LEFT JOIN runs ON message = id GROUP BY 1;
