CREATE TEMP TABLE shift AS SELECT
    (SELECT coalesce(max(id), 0) FROM main.originals) AS originals,
    (SELECT coalesce(max(seq), 0) FROM main.jobs) AS jobs,
    (SELECT coalesce(max(id), 0) FROM main.summaries) AS summaries,
    (SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'identities') AS identities,
    (SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'memories') AS memories,
    (SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'syntheses') AS syntheses,
    (SELECT coalesce(max(seq), 0) FROM main.sqlite_sequence WHERE name = 'withdrawals') AS withdrawals;

-- The ids of its messages and of what it has sent.
CREATE TEMP TABLE moved AS
SELECT id FROM source.messages WHERE persona IN persona UNION SELECT id FROM source.outbox WHERE persona IN persona;

CREATE TEMP TABLE threads AS
SELECT thread FROM source.messages WHERE persona IN persona
UNION SELECT thread FROM source.thread_ids WHERE persona IN persona;

-- Everyone whom it has heard from or written to.
CREATE TEMP TABLE contacts AS
SELECT speaker AS contact FROM source.messages WHERE persona IN persona
UNION SELECT contact FROM source.thread_members WHERE thread IN threads
UNION SELECT person FROM source.carried_messages WHERE message IN moved
UNION SELECT lower(recipient) FROM source.deliveries WHERE parcel IN moved;

-- The console, tokens and schedules have names that mean somebody else at another gateway.
CREATE TEMP TABLE portable_channels AS
SELECT * FROM source.identity_channels
WHERE basis != 'agent' AND contact NOT LIKE 'local:%' AND contact NOT LIKE 'api:%' AND contact NOT LIKE 'schedule:%';

CREATE TEMP TABLE concerned AS
SELECT identity AS id FROM portable_channels WHERE contact IN contacts
UNION SELECT id FROM source.identities WHERE agent_id IN persona
UNION SELECT owner FROM source.memories WHERE persona IN persona AND owner IS NOT NULL;

-- Its own memories, and those that all personas share if they are public or belong to one of its people.
CREATE TEMP TABLE remembered AS
SELECT id FROM source.memories WHERE persona IN persona OR persona IS NULL AND (owner IS NULL OR owner IN concerned);

CREATE TEMP TABLE withdrawn AS
SELECT DISTINCT withdrawal FROM source.withdrawn_sources WHERE source IN (SELECT 'mail:' || thread FROM threads);
