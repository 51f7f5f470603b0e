CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- NULL makes it public.
    owner INTEGER REFERENCES identities ON DELETE CASCADE,
    -- NULL if every persona knows it.
    persona TEXT,
    -- fact, relationship, episode, or knowledge (a passage of a large knowledge/ folder)
    tier TEXT NOT NULL,
    -- Searches read whole shelves, so that their cost does not depend on the others.
    shelf INTEGER NOT NULL GENERATED ALWAYS AS (iif(tier = 'knowledge', -1, coalesce(owner, 0))),
    at INTEGER NOT NULL,
    confidence REAL NOT NULL,
    conversation TEXT,
    superseded_by INTEGER,
    -- An edge of the graph. Without a subject it starts at the owner.
    subject TEXT COLLATE NOCASE,
    subject_entity INTEGER REFERENCES identities ON DELETE CASCADE,
    predicate TEXT,
    object TEXT COLLATE NOCASE,
    object_entity INTEGER REFERENCES identities ON DELETE CASCADE,
    -- Only one object can be true at a time.
    single INTEGER NOT NULL,
    words INTEGER NOT NULL,
    vector_model TEXT NOT NULL DEFAULT '',
    vector BLOB,
    -- Equal for a repeat of the same memory.
    digest INTEGER NOT NULL,
    tool TEXT NOT NULL,
    channel TEXT,
    speaker INTEGER,
    message TEXT,
    ref TEXT,
    text TEXT NOT NULL
);
CREATE INDEX memories_by_shelf ON memories (shelf, persona);
CREATE INDEX memories_by_owner ON memories (owner, predicate);
CREATE INDEX memories_by_digest ON memories (digest, owner);
CREATE INDEX memories_by_vector_model ON memories (vector_model);
CREATE INDEX memories_by_subject ON memories (subject_entity) WHERE subject_entity IS NOT NULL;
CREATE INDEX memories_by_object ON memories (object_entity) WHERE object_entity IS NOT NULL;
CREATE INDEX memories_single ON memories (owner, predicate) WHERE single AND superseded_by IS NULL;

-- Each term is the hash of a word, then "_" and its memory's shelf.
CREATE VIRTUAL TABLE memory_index USING fts5 (terms, tokenize = "ascii tokenchars '_-'", columnsize = 0);
INSERT INTO memory_index (memory_index, rank) VALUES ('secure-delete', 1);
CREATE VIRTUAL TABLE memory_terms USING fts5vocab (memory_index, instance);

-- The organisations, places and projects that exist only because a memory names them.
CREATE TABLE learned_entities (
    id INTEGER PRIMARY KEY REFERENCES identities ON DELETE CASCADE
);

CREATE TRIGGER memory_forgotten AFTER DELETE ON memories BEGIN
    DELETE FROM memory_index WHERE rowid = old.id;
    DELETE FROM identities WHERE id IN (old.subject_entity, old.object_entity)
        AND id IN (SELECT id FROM learned_entities)
        AND NOT EXISTS (SELECT 1 FROM memories WHERE subject_entity = identities.id)
        AND NOT EXISTS (SELECT 1 FROM memories WHERE object_entity = identities.id)
        AND NOT EXISTS (SELECT 1 FROM memories WHERE owner = identities.id)
        AND NOT EXISTS (SELECT 1 FROM identity_channels WHERE identity = identities.id);
END;

-- A conversation is one thread among one set of readers: a sorted JSON array of contacts.
CREATE TABLE summaries (
    id INTEGER PRIMARY KEY,
    persona TEXT NOT NULL,
    thread TEXT NOT NULL,
    readers TEXT NOT NULL,
    -- The last message that it covers, and its time.
    covers TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- Some of it comes from a sender who was not proven.
    unproven INTEGER NOT NULL,
    subject TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (thread, readers)
);
CREATE INDEX summaries_by_time ON summaries (persona, at);

-- Everyone who was party to any message that a summary was made from.
CREATE TABLE summary_parties (
    summary INTEGER NOT NULL REFERENCES summaries ON DELETE CASCADE,
    contact TEXT NOT NULL,
    -- They were party to all of them.
    reads INTEGER NOT NULL,
    wrote INTEGER NOT NULL,
    PRIMARY KEY (summary, contact)
) WITHOUT ROWID;
CREATE INDEX summary_parties_by_contact ON summary_parties (contact);

-- Conversations that wait to be summarised and learned from.
CREATE TABLE syntheses (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    persona TEXT NOT NULL,
    thread TEXT NOT NULL,
    readers TEXT NOT NULL,
    queued_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    -- The names of the token budgets that pay for it.
    budgets TEXT NOT NULL,
    UNIQUE (thread, readers)
);
CREATE INDEX syntheses_by_due_time ON syntheses (due_at);

CREATE TABLE synthesis_messages (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    synthesis INTEGER NOT NULL REFERENCES syntheses ON DELETE CASCADE,
    -- Whom its words are remembered for.
    owner INTEGER REFERENCES identities ON DELETE SET NULL
) WITHOUT ROWID;
CREATE INDEX synthesis_messages_by_synthesis ON synthesis_messages (synthesis);
