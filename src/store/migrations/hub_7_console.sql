-- What a run's prompt was made of. Memories appear by id, so that forgetting one leaves no copy here.
CREATE TABLE run_traces (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    trace TEXT NOT NULL
);

-- The layers that many runs share, by the digest of their text.
CREATE TABLE prompt_layers (
    digest TEXT PRIMARY KEY,
    text TEXT NOT NULL
);

-- Login links and sessions, by the SHA-256 of their secrets.
CREATE TABLE console_keys (
    digest BLOB PRIMARY KEY,
    is_session INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) WITHOUT ROWID;
