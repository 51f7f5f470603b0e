-- Times are milliseconds since 1970. Contacts are written channel:address.

CREATE TABLE originals (
    id INTEGER PRIMARY KEY,
    raw BLOB NOT NULL
);

-- One row for each persona that an accepted message reached.
CREATE TABLE messages (
    id TEXT PRIMARY KEY,
    persona TEXT NOT NULL,
    thread TEXT NOT NULL,
    speaker TEXT NOT NULL,
    dedupe_key BLOB NOT NULL UNIQUE,
    original INTEGER REFERENCES originals,
    received_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX messages_by_original ON messages (original);

CREATE TABLE thread_ids (
    persona TEXT NOT NULL,
    external_id TEXT NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (persona, external_id)
) WITHOUT ROWID;

-- A job lives until its message and reply are on disk in the persona's temporal.db.
CREATE TABLE jobs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE REFERENCES messages ON DELETE CASCADE,
    persona TEXT NOT NULL,
    thread TEXT NOT NULL,
    -- behind (another job of its thread), ready, running, waiting (to be retried), held, failed, quarantined
    state TEXT NOT NULL,
    -- Ready jobs run in this order, which interleaves personas.
    turn INTEGER NOT NULL DEFAULT 0,
    queued_at INTEGER NOT NULL,
    due_at INTEGER,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    detail TEXT
);
CREATE INDEX jobs_ready ON jobs (turn) WHERE state = 'ready';
CREATE INDEX jobs_ready_by_persona ON jobs (persona, turn) WHERE state = 'ready';
CREATE INDEX jobs_suspect ON jobs (seq) WHERE state = 'ready' AND crashes >= 2;
CREATE INDEX jobs_waiting ON jobs (due_at) WHERE state = 'waiting';
CREATE INDEX jobs_by_thread ON jobs (thread, state);

-- Apart from jobs, so that a change of state does not rewrite them.
CREATE TABLE job_contents (
    id TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    envelope TEXT NOT NULL,
    -- Set in the transaction that queues the reply; from then on the job is only filed.
    outcome TEXT
);

CREATE TABLE journal (
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    step INTEGER NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (job, step)
);

CREATE TABLE runs (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    persona TEXT NOT NULL,
    model TEXT NOT NULL,
    model_calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    millis INTEGER NOT NULL,
    finished_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    persona TEXT NOT NULL,
    -- reply, notice, or message (one that answers nothing)
    purpose TEXT NOT NULL,
    external_id TEXT NOT NULL,
    sender TEXT NOT NULL,
    original INTEGER NOT NULL REFERENCES originals,
    -- waiting, sending, settled
    state TEXT NOT NULL,
    queued_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    -- Counts the operator's retries, so that a relay can tell them from repeats.
    generation INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX outbox_waiting ON outbox (due_at) WHERE state = 'waiting';
CREATE INDEX outbox_sending ON outbox (id) WHERE state = 'sending';
CREATE INDEX outbox_by_external_id ON outbox (external_id);
CREATE INDEX outbox_by_original ON outbox (original);

CREATE TABLE deliveries (
    parcel TEXT NOT NULL REFERENCES outbox ON DELETE CASCADE,
    recipient TEXT NOT NULL COLLATE NOCASE,
    -- pending, relayed, sent, failed, dropped
    state TEXT NOT NULL,
    detail TEXT,
    PRIMARY KEY (parcel, recipient)
) WITHOUT ROWID;
CREATE INDEX deliveries_open ON deliveries (parcel) WHERE state IN ('pending', 'relayed', 'failed');

-- Addresses that bounced for good.
CREATE TABLE suppressions (
    contact TEXT PRIMARY KEY,
    detail TEXT NOT NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE budget_charges (
    budget TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (budget, expires_at)
) WITHOUT ROWID;
CREATE INDEX budget_charges_by_expiry ON budget_charges (expires_at);

-- The last time that the owner was told of each topic.
CREATE TABLE notices (
    topic TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX notices_by_time ON notices (at);

CREATE TABLE state (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;
