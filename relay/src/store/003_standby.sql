-- Both engines run this.

-- A gateway that has asked for its mail to be kept, together with each standby that has taken its place.
CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    token TEXT NOT NULL UNIQUE, -- the digest of the release token that is current
    account TEXT, -- null until it has logged in
    seen_at BIGINT NOT NULL,
    keep_for BIGINT NOT NULL,
    bytes BIGINT NOT NULL DEFAULT 0,
    complete_since BIGINT NOT NULL -- no later mail has expired or been left out
);
CREATE INDEX workspaces_by_account ON workspaces (account);

CREATE TABLE retired_tokens (token TEXT PRIMARY KEY, workspace TEXT NOT NULL, at BIGINT NOT NULL);

-- Letters that a gateway was given and mail that it has sent, each sealed to its key.
CREATE TABLE copies (
    workspace TEXT NOT NULL,
    id TEXT NOT NULL,
    key TEXT NOT NULL,
    at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    sealed TEXT NOT NULL, -- in base64
    PRIMARY KEY (workspace, id)
);
CREATE INDEX copies_in_order ON copies (workspace, at, id);
CREATE INDEX copies_by_expiry ON copies (expires_at);
