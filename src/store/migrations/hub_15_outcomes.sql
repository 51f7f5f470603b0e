-- What the checks have found in a draft, and whether it was sent as_written, edited or rejected.
ALTER TABLE drafts ADD COLUMN faults TEXT;
ALTER TABLE drafts ADD COLUMN verdict TEXT;
CREATE INDEX drafts_with_verdict ON drafts (created_at) WHERE verdict IS NOT NULL;

-- What has happened in each thread that a person began by writing to a persona. Where it stands now is in `desk`.
CREATE TABLE outcomes (
    thread TEXT PRIMARY KEY,
    started_at INTEGER NOT NULL,
    received INTEGER NOT NULL DEFAULT 1,
    first_reply_at INTEGER,
    last_reply_at INTEGER,
    -- A person has written, edited a draft, or been handed the thread.
    has_person INTEGER NOT NULL DEFAULT 0,
    -- Whoever last wrote there or settled a draft.
    member TEXT,
    -- The customer's last word was a thank-you or a good rating.
    is_confirmed INTEGER NOT NULL DEFAULT 0,
    reopened INTEGER NOT NULL DEFAULT 0,
    as_written INTEGER NOT NULL DEFAULT 0,
    edited INTEGER NOT NULL DEFAULT 0,
    rejected INTEGER NOT NULL DEFAULT 0,
    is_rated_good INTEGER,
    model TEXT,
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX outcomes_by_start ON outcomes (started_at);

-- Questions that a run could not answer.
CREATE TABLE gaps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message TEXT NOT NULL UNIQUE REFERENCES messages ON DELETE CASCADE,
    question TEXT NOT NULL,
    -- The embedding model that has made the vector.
    model TEXT,
    vector BLOB
);
