-- Times are milliseconds since 1970. People appear as contacts, never as identity ids.

CREATE TABLE threads (
    id TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    subject TEXT NOT NULL,
    participants TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX threads_by_time ON threads (updated_at);

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    thread TEXT NOT NULL REFERENCES threads,
    -- inbound, outbound or synthetic
    direction TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- Why it got no run. Such a message enters no prompt.
    set_aside TEXT,
    -- The message as JSON.
    content TEXT NOT NULL
);
CREATE INDEX messages_by_thread ON messages (thread);

CREATE TABLE message_parties (
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    contact TEXT NOT NULL,
    PRIMARY KEY (message, contact)
) WITHOUT ROWID;
CREATE INDEX message_parties_by_contact ON message_parties (contact);

CREATE TABLE thread_tool_events (
    -- The message whose run made the call.
    message TEXT NOT NULL REFERENCES messages (id) ON DELETE CASCADE,
    -- A call has an even step, and its result the next.
    step INTEGER NOT NULL,
    thread TEXT NOT NULL,
    -- call or result
    kind TEXT NOT NULL,
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    payload TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (message, step)
);

-- The SHA-256 of each file that was written by a run that somebody other than an admin may have steered.
CREATE TABLE foreign_files (
    digest BLOB PRIMARY KEY
) WITHOUT ROWID;

-- The words of messages, by seq. It is filled in order, when a search needs it.
CREATE VIRTUAL TABLE mail_index USING fts5 (terms, tokenize = 'porter ascii');
INSERT INTO mail_index (mail_index, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER message_erased AFTER DELETE ON messages BEGIN
    DELETE FROM mail_index WHERE rowid = old.seq;
END;

-- Jobs that an erasure took from under their runs. Nothing more is filed for them.
CREATE TABLE withdrawn_jobs (
    id TEXT PRIMARY KEY
) WITHOUT ROWID;

CREATE TABLE responsibilities (
    name TEXT PRIMARY KEY,
    file TEXT NOT NULL,
    schedule TEXT NOT NULL,
    timezone TEXT,
    enabled INTEGER NOT NULL,
    -- Due times up to here have been run or skipped.
    covered_until INTEGER NOT NULL
);

CREATE TABLE responsibility_runs (
    id INTEGER PRIMARY KEY,
    responsibility TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    status TEXT NOT NULL,
    message TEXT,
    detail TEXT,
    finished_at INTEGER,
    UNIQUE (responsibility, due_at)
);
