-- A task with outsiders. Those who are not to see each other have a row each.
CREATE TABLE errands (
    id TEXT PRIMARY KEY,
    -- The message that gave it.
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    persona TEXT NOT NULL,
    -- Where it is carried out. A thread of its own begins when it is confirmed.
    thread TEXT,
    -- proposed, open, done, cancelled, expired
    state TEXT NOT NULL,
    terms TEXT NOT NULL,
    ends_at INTEGER NOT NULL,
    -- What the principal's confirmation must answer.
    ticket TEXT,
    -- When it next needs something done: a chase, or its end.
    due_at INTEGER NOT NULL,
    chases INTEGER NOT NULL DEFAULT 0,
    -- The job that ended it, which may still finish its reply.
    ended_by TEXT,
    outcome TEXT
);
CREATE INDEX errands_by_thread ON errands (thread);
CREATE INDEX errands_by_message ON errands (message);
CREATE INDEX errands_by_ticket ON errands (ticket) WHERE ticket IS NOT NULL;
CREATE INDEX errands_by_due_time ON errands (due_at) WHERE state IN ('proposed', 'open');

CREATE TABLE errand_questions (
    -- That of the tool call.
    id TEXT PRIMARY KEY,
    errand TEXT NOT NULL REFERENCES errands ON DELETE CASCADE,
    ticket TEXT NOT NULL UNIQUE,
    -- The message whose run asked, and the envelope of the run that gets the answer.
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    envelope TEXT NOT NULL,
    answer TEXT,
    answered_by TEXT
);
CREATE INDEX errand_questions_by_errand ON errand_questions (errand);
CREATE INDEX errand_questions_by_message ON errand_questions (message);

-- The meetings that a persona has sent invitations to.
CREATE TABLE invitations (
    uid TEXT PRIMARY KEY,
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    persona TEXT NOT NULL,
    ends_at INTEGER NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX invitations_by_message ON invitations (message);
CREATE INDEX invitations_by_time ON invitations (persona, ends_at);

-- From this message on, a rule makes what the persona does in its conversation wait for approval.
CREATE TABLE rule_holds (
    conversation TEXT PRIMARY KEY,
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX rule_holds_by_message ON rule_holds (message);

-- How often the persona has answered in a conversation since a person last had it. Kept only where a rule counts.
CREATE TABLE counted_runs (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    conversation TEXT NOT NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX counted_runs_by_conversation ON counted_runs (conversation, at);

CREATE INDEX IF NOT EXISTS drafts_by_message ON drafts (message);
