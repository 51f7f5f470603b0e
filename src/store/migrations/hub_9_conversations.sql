-- A conversation is a thread among one set of people. A thread's main conversation has the thread's own id.
ALTER TABLE messages ADD COLUMN conversation TEXT NOT NULL DEFAULT '';
-- For a send or an approved call: the message that it follows from.
ALTER TABLE messages ADD COLUMN answers TEXT;
-- The declared forwarder that brought it.
ALTER TABLE messages ADD COLUMN forwarder TEXT;
UPDATE messages SET conversation = thread;
CREATE INDEX messages_by_answered ON messages (answers) WHERE answers IS NOT NULL;

-- The job that queued it.
ALTER TABLE outbox ADD COLUMN job TEXT;
UPDATE outbox SET job = substr(id, 1, 20) WHERE length(id) > 20;
CREATE INDEX outbox_by_job ON outbox (job) WHERE job IS NOT NULL;

ALTER TABLE jobs ADD COLUMN conversation TEXT NOT NULL DEFAULT '';
-- Jobs that need no model have a line and workers of their own, so that they never wait for one.
ALTER TABLE jobs ADD COLUMN needs_model INTEGER NOT NULL DEFAULT 1;
-- It is an inbound message that history may not have yet.
ALTER TABLE jobs ADD COLUMN unfiled INTEGER NOT NULL DEFAULT 0;
-- What a person has decided meanwhile: answered (they replied themselves) or insisted (it gets a run, whatever it is).
ALTER TABLE jobs ADD COLUMN ruling TEXT;
UPDATE jobs SET conversation = thread, (needs_model, unfiled) = (
    SELECT envelope ->> '$.handling' = 'run', coalesce(
        envelope -> '$.handling.say', envelope -> '$.handling.propose', envelope -> '$.handling.perform') IS NULL
    FROM job_contents WHERE job_contents.id = jobs.id);
UPDATE jobs SET state = 'ready' WHERE seq IN (
    SELECT min(seq) FROM jobs WHERE state IN ('behind', 'ready', 'running', 'waiting') GROUP BY thread, needs_model)
    AND state = 'behind';
DROP INDEX jobs_ready;
DROP INDEX jobs_ready_by_persona;
DROP INDEX jobs_by_thread;
CREATE INDEX jobs_ready ON jobs (needs_model, turn) WHERE state = 'ready';
CREATE INDEX jobs_ready_by_persona ON jobs (needs_model, persona, turn) WHERE state = 'ready';
CREATE INDEX jobs_by_thread ON jobs (thread, conversation, needs_model, state);
CREATE INDEX jobs_unfiled ON jobs (seq) WHERE unfiled;

-- Conversations in which the persona is silent.
ALTER TABLE hand_offs RENAME COLUMN thread TO conversation;
ALTER TABLE hand_offs ADD COLUMN thread TEXT NOT NULL DEFAULT '';
UPDATE hand_offs SET thread = conversation;
CREATE INDEX hand_offs_by_thread ON hand_offs (thread);

-- The people of a mail thread. Nobody else can join it by citing an id.
CREATE TABLE thread_members (
    thread TEXT NOT NULL,
    contact TEXT NOT NULL,
    -- 0: got a mail in it. 1: was the only one copied on a mail. 2: wrote in it. 3: wrote in it, proven.
    part INTEGER NOT NULL,
    PRIMARY KEY (thread, contact)
) WITHOUT ROWID;

-- The ids that each writer's mail has borne or cited. From now on `thread_ids` has only those of stored messages.
CREATE TABLE cited_ids (
    persona TEXT NOT NULL,
    external_id TEXT NOT NULL,
    contact TEXT NOT NULL,
    proven INTEGER NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (persona, external_id, contact, proven)
) WITHOUT ROWID;

-- A thread that began by answering a message of another, among other people.
CREATE TABLE thread_branches (
    thread TEXT PRIMARY KEY,
    parent TEXT NOT NULL,
    -- Its writer had been mailed from the parent, where their answer is then awaited.
    invited INTEGER NOT NULL,
    -- How many threads lie before it in its chain of parents.
    depth INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX thread_branches_invited ON thread_branches (parent) WHERE invited;

-- Mail whose Reply-To names somebody other than its sender, as that of a contact form does.
CREATE TABLE carried_messages (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    carrier TEXT NOT NULL,
    person TEXT NOT NULL,
    -- The carrier was proven. A forger must not be able to make somebody look like a form.
    proven INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX carried_messages_by_carrier ON carried_messages (carrier, person) WHERE proven;

-- For a conflict of the kind linked_through_form: the form's address.
ALTER TABLE identity_conflicts ADD COLUMN carrier TEXT;
CREATE UNIQUE INDEX identity_conflicts_by_carrier ON identity_conflicts (carrier, identity) WHERE carrier IS NOT NULL;

-- What follows fills these tables from what is stored.

CREATE TEMP TABLE recipients AS
SELECT messages.id AS message, thread, speaker, 'email:' || lower(mailbox.value ->> 'address') AS contact
FROM messages, json_each('["$.mail.to", "$.mail.cc"]') list, json_each(route, list.value) mailbox;
CREATE INDEX temp.recipients_by_message ON recipients (message);

-- A stored thread keeps the people of its first message, whom they copied, and whomever a colleague is talking to.
-- Others who had joined it by citing an id get a thread of their own with their next mail.
INSERT OR IGNORE INTO thread_members SELECT thread, contact, 0 FROM recipients WHERE message = thread;
INSERT OR IGNORE INTO thread_members
SELECT thread, speaker, 0 FROM messages WHERE speaker LIKE 'email:%' AND (
    id IN (SELECT min(id) FROM messages GROUP BY thread)
    OR id IN (SELECT message FROM hand_offs UNION SELECT message FROM handed_messages));
INSERT OR IGNORE INTO thread_members
SELECT thread, contact, 1 FROM recipients WHERE (thread, speaker) IN (SELECT thread, contact FROM thread_members);
UPDATE thread_members SET part = 3 WHERE (thread, contact) IN (SELECT thread, speaker FROM messages);

INSERT INTO carried_messages
SELECT id, speaker, person, basis != 'unproven'
FROM (
    SELECT id, speaker, 'email:' || lower(route ->> '$.mail.to[0].address') AS person FROM messages
    WHERE json_array_length(route, '$.mail.to') = 1 AND speaker LIKE 'email:%' AND original IS NOT NULL
) JOIN identity_channels sender ON sender.contact = speaker
WHERE lower(speaker) != person
    AND sender.identity IS NOT (SELECT identity FROM identity_channels WHERE contact = person);
UPDATE thread_members SET part = 2
WHERE part < 2 AND (thread, contact) IN (SELECT thread, person FROM carried_messages JOIN messages ON id = message);

-- Each visitor gets an identity, which takes over what was remembered of their words, now marked as unverified.
CREATE TEMP TABLE visitors AS
SELECT person, min(received_at) AS first_seen FROM carried_messages JOIN messages ON id = message
WHERE person NOT IN (SELECT contact FROM identity_channels) GROUP BY person;
INSERT INTO identities (type, name, confidence, created_at, attributes)
SELECT 'human', substr(person, 7), 0.2, first_seen, '"new"' FROM visitors;
INSERT INTO identity_channels
SELECT 'email:' || name, id, 'unproven', NULL, created_at FROM identities WHERE attributes = '"new"';
UPDATE identities SET attributes = '{}' WHERE attributes = '"new"';

CREATE TEMP TABLE moved (id INTEGER PRIMARY KEY, carrier INTEGER, visitor INTEGER);
INSERT INTO moved
SELECT memories.id, owner, identity
FROM memories JOIN carried_messages USING (message) JOIN identity_channels ON contact = person
WHERE owner IS NOT NULL;
UPDATE memory_index SET terms = (
    SELECT replace(terms, format('_%d ', carrier), format('_%d ', visitor)) FROM moved WHERE id = memory_index.rowid)
WHERE rowid IN (SELECT id FROM moved);
UPDATE memories SET owner = visitor, speaker = visitor, confidence = min(confidence, 0.3)
FROM moved WHERE moved.id = memories.id;
-- One visitor's address was no correction of another's.
UPDATE memories SET superseded_by = NULL
WHERE (id IN (SELECT id FROM moved) OR superseded_by IN (SELECT id FROM moved))
    AND owner != (SELECT owner FROM memories newer WHERE newer.id = memories.superseded_by);
UPDATE synthesis_messages SET owner = NULL WHERE message IN (SELECT message FROM carried_messages);

DROP TABLE recipients;
DROP TABLE visitors;
DROP TABLE moved;
