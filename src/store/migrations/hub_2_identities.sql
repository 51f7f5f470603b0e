CREATE TABLE identities (
    -- Never reused, so that a stale id cannot name somebody else.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- human, bot, agent, org, place or project
    type TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL DEFAULT 'unknown'
);
