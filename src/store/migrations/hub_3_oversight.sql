-- What waits for the owner's word: a reply, or a tool call.
CREATE TABLE drafts (
    id TEXT PRIMARY KEY,
    -- The message whose run proposed it.
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    thread TEXT NOT NULL,
    ticket TEXT NOT NULL UNIQUE,
    -- pending, stale, approved, rejected
    state TEXT NOT NULL,
    envelope TEXT NOT NULL,
    proposal TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- The owner's mail that settled it, if a mail did.
    decided_by TEXT
);
CREATE INDEX drafts_by_message ON drafts (message);
CREATE INDEX drafts_open ON drafts (thread) WHERE state IN ('pending', 'stale');

-- Threads in which the persona is silent.
CREATE TABLE hand_offs (
    thread TEXT PRIMARY KEY,
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    colleague TEXT NOT NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX hand_offs_by_message ON hand_offs (message);

-- Each has a ticket of its own, so that an answer goes to whoever wrote the message that it answers.
CREATE TABLE handed_messages (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    ticket TEXT NOT NULL UNIQUE,
    colleague TEXT NOT NULL,
    envelope TEXT NOT NULL
);
