CREATE TABLE follow_ups (
    id TEXT PRIMARY KEY,
    -- The message whose run set it.
    message TEXT NOT NULL REFERENCES messages ON DELETE CASCADE,
    -- Those with the same value count against one quota.
    quota TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    note TEXT NOT NULL,
    envelope TEXT NOT NULL
);
CREATE INDEX follow_ups_by_message ON follow_ups (message);
CREATE INDEX follow_ups_by_quota ON follow_ups (quota);
CREATE INDEX follow_ups_by_due_time ON follow_ups (due_at);

-- A copy of [hooks], so that any process raises the events that the gateway's hooks want.
CREATE TABLE hook_subscriptions (
    event TEXT NOT NULL,
    hook TEXT NOT NULL,
    PRIMARY KEY (event, hook)
) WITHOUT ROWID;

-- One event for one hook, until the hook has taken it.
CREATE TABLE hook_calls (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    hook TEXT NOT NULL,
    persona TEXT NOT NULL,
    message TEXT REFERENCES messages ON DELETE CASCADE,
    parcel TEXT REFERENCES outbox ON DELETE CASCADE,
    -- waiting or failed
    state TEXT NOT NULL DEFAULT 'waiting',
    attempts INTEGER NOT NULL DEFAULT 0,
    queued_at INTEGER NOT NULL,
    due_at INTEGER,
    detail TEXT,
    payload TEXT NOT NULL
);
CREATE INDEX hook_calls_waiting ON hook_calls (hook, due_at) WHERE state = 'waiting';
CREATE INDEX hook_calls_by_message ON hook_calls (message);
CREATE INDEX hook_calls_by_parcel ON hook_calls (parcel);
