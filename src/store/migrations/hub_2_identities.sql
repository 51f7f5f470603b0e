CREATE TABLE identities (
    -- Never reused, so that a stale id cannot name somebody else.
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- human, bot, agent, org, place or project
    type TEXT NOT NULL,
    name TEXT NOT NULL,
    role TEXT NOT NULL DEFAULT 'unknown',
    full_name TEXT,
    -- The names without case, accents, punctuation or word order. NULL where an address stands in for a name.
    name_key TEXT,
    full_name_key TEXT,
    -- The persona whose files this row mirrors.
    agent_id TEXT UNIQUE,
    -- How sure it is that the name is theirs.
    confidence REAL NOT NULL DEFAULT 1,
    traits TEXT NOT NULL DEFAULT '{}',
    style TEXT NOT NULL DEFAULT '{}',
    attributes TEXT NOT NULL DEFAULT '{}',
    created_at INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX identities_by_name ON identities (name_key) WHERE name_key IS NOT NULL;
CREATE INDEX identities_by_full_name ON identities (full_name_key) WHERE full_name_key IS NOT NULL;

-- Whom each address reaches.
CREATE TABLE identity_channels (
    contact TEXT PRIMARY KEY,
    identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    -- What the binding rests on: unproven, proven, name, code, operator, owner or agent
    basis TEXT NOT NULL,
    -- Its place among what the owner has yet to hear; NULL once they have.
    news INTEGER,
    created_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX identity_channels_by_identity ON identity_channels (identity);
CREATE INDEX identity_channels_news ON identity_channels (news) WHERE news IS NOT NULL;

-- Provisional links: an address, which has an identity of its own meanwhile, claims to be somebody known.
CREATE TABLE identity_links (
    contact TEXT PRIMARY KEY REFERENCES identity_channels ON DELETE CASCADE,
    claims INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    created_at INTEGER NOT NULL,
    code TEXT,
    code_expires_at INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX identity_links_by_claim ON identity_links (claims);

-- Either two identities that may be one, or two facts of one identity that disagree. It holds no text of theirs.
CREATE TABLE identity_conflicts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
    other INTEGER REFERENCES identities ON DELETE CASCADE CHECK (other > identity),
    fact INTEGER,
    other_fact INTEGER,
    -- new, announced or dismissed
    state TEXT NOT NULL DEFAULT 'new',
    found_at INTEGER NOT NULL,
    UNIQUE (identity, other),
    UNIQUE (fact, other_fact)
);
CREATE INDEX identity_conflicts_by_other ON identity_conflicts (other);
