-- What each run read besides its own thread.
CREATE TABLE run_sources (
    -- `memory:ID`, `summary:THREAD`, or `mail:THREAD` for messages of another thread.
    source TEXT NOT NULL,
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    PRIMARY KEY (source, message)
) WITHOUT ROWID;
CREATE INDEX run_sources_by_message ON run_sources (message);
INSERT OR IGNORE INTO run_sources
SELECT 'memory:' || value, message FROM run_traces, json_each(trace, '$.memories') UNION ALL
SELECT 'summary:' || value, message FROM run_traces, json_each(trace, '$.summaries');

-- What the operator has forgotten or corrected, so that no later summary takes it from delivered mail again.
CREATE TABLE withdrawals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner INTEGER REFERENCES identities ON DELETE CASCADE,
    -- The memory that has taken its place.
    correction INTEGER,
    -- The hashes of its words, as JSON.
    redaction TEXT NOT NULL,
    at INTEGER NOT NULL
);
CREATE INDEX withdrawals_by_owner ON withdrawals (owner);

-- Where a withdrawn statement may be found. These are named as in `run_sources`; `message:ID` is a message that
-- states it, and `whole:ID` one that states it in other words.
CREATE TABLE withdrawn_sources (
    source TEXT NOT NULL,
    withdrawal INTEGER NOT NULL REFERENCES withdrawals ON DELETE CASCADE,
    PRIMARY KEY (source, withdrawal)
) WITHOUT ROWID;
CREATE INDEX withdrawn_sources_by_withdrawal ON withdrawn_sources (withdrawal);

-- The operator's own text, which stands for all messages up to that time. An empty `text` is shown to nobody.
ALTER TABLE summaries ADD COLUMN edit TEXT;
ALTER TABLE summaries ADD COLUMN edited_through INTEGER;

CREATE INDEX memories_by_successor ON memories (superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX memories_by_message ON memories (message) WHERE message IS NOT NULL;
CREATE INDEX identity_conflicts_by_other_fact ON identity_conflicts (other_fact) WHERE other_fact IS NOT NULL;

-- What a deleted fact had superseded stands again, and a conflict ends with either of its facts.
CREATE TRIGGER fact_forgotten AFTER DELETE ON memories WHEN old.predicate IS NOT NULL BEGIN
    UPDATE memories SET superseded_by = old.superseded_by WHERE superseded_by = old.id;
    DELETE FROM identity_conflicts WHERE fact = old.id OR other_fact = old.id;
END;
CREATE TRIGGER fact_superseded AFTER UPDATE OF superseded_by ON memories WHEN new.superseded_by IS NOT NULL BEGIN
    DELETE FROM identity_conflicts WHERE fact = new.id OR other_fact = new.id;
END;

-- Erasures that have begun, so that one that was cut short can be finished. It names nobody.
CREATE TABLE erasures (
    identity INTEGER PRIMARY KEY,
    -- JSON arrays: the threads that may tell of them, and those whose summaries go.
    reached TEXT NOT NULL DEFAULT '[]',
    changed TEXT NOT NULL DEFAULT '[]'
);

-- Earlier texts of the pieces that the console edits.
CREATE TABLE piece_versions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    persona TEXT NOT NULL,
    piece TEXT NOT NULL,
    -- It was typed in the console, and not found in the file.
    typed INTEGER NOT NULL,
    at INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX piece_versions_by_piece ON piece_versions (persona, piece);

-- Messages that got their first reply, and the time from their acceptance until it was queued, summed.
ALTER TABLE activity ADD COLUMN replies INTEGER NOT NULL DEFAULT 0;
ALTER TABLE activity ADD COLUMN wait_millis INTEGER NOT NULL DEFAULT 0;
UPDATE activity SET replies = runs, wait_millis = reply_millis;

-- The recipient's server has refused it for good, so another attempt would only harm the sender's reputation.
ALTER TABLE deliveries ADD COLUMN refused INTEGER NOT NULL DEFAULT 0;
UPDATE deliveries SET refused = 1 WHERE state = 'failed' AND (detail LIKE 'bounced:%' OR detail GLOB '*5[0-5][0-9] *');

-- Knowledge has an index of its own.
DELETE FROM memories WHERE tier = 'knowledge';
DELETE FROM state WHERE key LIKE 'knowledge.%';
