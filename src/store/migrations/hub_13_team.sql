-- The owner is a member by the configuration, and has no row. No personas means all of them.
CREATE TABLE members (
    address TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    personas TEXT NOT NULL
) WITHOUT ROWID;

-- Without a member, it is the owner's.
ALTER TABLE console_keys ADD COLUMN member TEXT REFERENCES members ON DELETE CASCADE;
ALTER TABLE drafts ADD COLUMN settled_by TEXT;

-- Where each thread stands with the team. An answer to a ticket has the status 'internal', and is in no list.
CREATE TABLE desk (
    thread TEXT PRIMARY KEY,
    persona TEXT NOT NULL,
    last_message TEXT NOT NULL,
    updated_at INTEGER NOT NULL,
    status TEXT NOT NULL DEFAULT 'waiting',
    -- When it got that status, or for 'snoozed' when that ends.
    status_at INTEGER NOT NULL,
    -- How many reminders have gone out since then.
    reminded INTEGER NOT NULL DEFAULT 0,
    assignee TEXT,
    priority TEXT NOT NULL DEFAULT 'normal',
    labels TEXT NOT NULL DEFAULT '[]'
) WITHOUT ROWID;
CREATE INDEX desk_by_status ON desk (status, status_at);
CREATE INDEX desk_by_assignee ON desk (assignee) WHERE assignee IS NOT NULL;

INSERT INTO desk (thread, persona, last_message, updated_at, status_at, status)
SELECT thread, persona, id, max(received_at), received_at,
       CASE WHEN received_at > (unixepoch() - 3 * 86400) * 1000 THEN 'waiting' ELSE 'resolved' END
FROM messages GROUP BY thread;
UPDATE desk SET status = 'spam' WHERE thread IN (SELECT message FROM spam);
UPDATE desk SET status = 'open' WHERE thread IN (
    SELECT thread FROM drafts WHERE state = 'pending'
    UNION SELECT thread FROM jobs WHERE state IN ('held', 'failed', 'quarantined')
    UNION SELECT hand_offs.thread FROM hand_offs JOIN desk USING (thread) JOIN messages ON id = last_message
          WHERE answers IS NULL AND desk.status = 'waiting');

-- Nothing in a persona's history is later than this, so a list of the latest threads need not open them all.
CREATE TABLE persona_activity (persona TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO persona_activity SELECT persona, max(at) FROM (
    SELECT persona, received_at AS at FROM messages UNION ALL SELECT persona, queued_at FROM outbox) GROUP BY persona;

CREATE TRIGGER message_reaches_desk AFTER INSERT ON messages BEGIN
    INSERT INTO desk (thread, persona, last_message, updated_at, status_at)
    VALUES (new.thread, new.persona, new.id, new.received_at, new.received_at)
    ON CONFLICT DO UPDATE SET last_message = new.id, updated_at = max(updated_at, new.received_at);
    INSERT INTO persona_activity VALUES (new.persona, max(new.received_at, unixepoch() * 1000 + 1000))
    ON CONFLICT DO UPDATE SET at = max(at, excluded.at);
END;

CREATE TRIGGER parcel_is_activity AFTER INSERT ON outbox BEGIN
    INSERT INTO persona_activity VALUES (new.persona, new.queued_at) ON CONFLICT DO UPDATE SET at = max(at, new.queued_at);
END;

CREATE TRIGGER run_is_activity AFTER INSERT ON runs BEGIN
    UPDATE persona_activity SET at = max(at, unixepoch() * 1000 + 1000) WHERE persona = new.persona;
END;

-- For the team alone. Nothing that builds a prompt reads it.
CREATE TABLE team_notes (
    id INTEGER PRIMARY KEY,
    thread TEXT NOT NULL,
    at INTEGER NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX team_notes_by_thread ON team_notes (thread);

-- It holds no customer's words or address.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    thread TEXT
);
CREATE INDEX audit_by_thread ON audit (thread) WHERE thread IS NOT NULL;
