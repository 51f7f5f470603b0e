-- What a program has asked for besides the text of a mail that waits for approval.
ALTER TABLE drafts ADD COLUMN agent_mail TEXT;

-- Tokens that were made through /v0. They have no rights under /v1.
CREATE TABLE inbox_keys (
    token TEXT PRIMARY KEY REFERENCES api_tokens ON DELETE CASCADE,
    label TEXT NOT NULL,
    -- The start of the secret, by which a person tells keys apart.
    prefix TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    expires_at INTEGER
) WITHOUT ROWID;

-- Sends that bore an idempotency key. They outlive their messages, so that deleting one cannot make it leave twice.
CREATE TABLE agent_sends (
    -- Digests of the key, and of the request that used it.
    idempotency BLOB PRIMARY KEY,
    request BLOB NOT NULL,
    at INTEGER NOT NULL,
    receipt TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX agent_sends_by_time ON agent_sends (at);

-- Mail that a program has written and not sent yet.
CREATE TABLE agent_drafts (
    id TEXT PRIMARY KEY,
    persona TEXT NOT NULL,
    client_id TEXT,
    -- The token that pays for it if it leaves at send_at.
    token TEXT NOT NULL,
    send_at INTEGER,
    -- Why it did not leave then.
    failure TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    content TEXT NOT NULL,
    UNIQUE (persona, client_id)
);
CREATE INDEX agent_drafts_due ON agent_drafts (send_at) WHERE send_at NOT NULL AND failure IS NULL;

CREATE TABLE agent_draft_files (
    id TEXT PRIMARY KEY,
    draft TEXT NOT NULL REFERENCES agent_drafts ON DELETE CASCADE,
    bytes BLOB NOT NULL
);
CREATE INDEX agent_draft_files_by_draft ON agent_draft_files (draft);

-- Hooks that were made through /v0. Their events wait in hook_calls under their ids.
CREATE TABLE webhooks (
    id TEXT PRIMARY KEY,
    -- Set if a limited key has made it. It ends with that key.
    owner TEXT REFERENCES api_tokens ON DELETE CASCADE,
    client_id TEXT,
    content TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX webhooks_by_owner ON webhooks (owner, client_id);
CREATE TRIGGER webhook_deleted AFTER DELETE ON webhooks BEGIN
    DELETE FROM hook_calls WHERE hook = old.id;
END;

CREATE TABLE webhook_personas (
    -- Empty for all of them.
    persona TEXT NOT NULL,
    webhook TEXT NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    PRIMARY KEY (persona, webhook)
) WITHOUT ROWID;
CREATE INDEX webhook_personas_by_webhook ON webhook_personas (webhook);
