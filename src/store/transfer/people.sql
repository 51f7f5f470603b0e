CREATE TEMP TABLE people (old INTEGER PRIMARY KEY, new INTEGER, is_new INTEGER);

INSERT INTO people (old)
SELECT id FROM source.identities WHERE id IN concerned OR id IN (
    SELECT subject_entity FROM source.memories WHERE id IN remembered
    UNION SELECT object_entity FROM source.memories WHERE id IN remembered);

-- Somebody whom the target knows by one of their addresses is that identity, and gains no other address.
-- Otherwise an import could attach a stranger's address to an admin.
UPDATE people SET new = coalesce(
    (SELECT min(here.identity) FROM portable_channels there JOIN main.identity_channels here USING (contact)
     WHERE there.identity = old),
    (SELECT here.id FROM source.identities there JOIN main.identities here USING (agent_id) WHERE there.id = old),
    (SELECT min(here.id) FROM source.identities there JOIN main.identities here USING (type, name_key)
     WHERE there.id = old AND there.id IN source.learned_entities AND here.id IN main.learned_entities));
UPDATE people SET is_new = new IS NULL, new = coalesce(new, old + (SELECT identities FROM shift));

INSERT INTO main.identities (id, type, name, role, full_name, name_key, full_name_key, agent_id, confidence, traits,
                             style, attributes, created_at)
SELECT new, type, name,
       CASE WHEN (SELECT keeps_roles FROM options) OR role IN ('stranger', 'blocked') THEN role
            WHEN agent_id IN persona THEN 'agent' ELSE 'unknown' END,
       full_name, name_key, full_name_key, iif(agent_id IN persona, agent_id, NULL), confidence, traits, style,
       attributes, created_at
FROM people JOIN source.identities ON id = old WHERE is_new;

INSERT INTO main.identity_channels
SELECT contact, new, iif(basis = 'owner', 'operator', basis), NULL, created_at
FROM people JOIN portable_channels ON identity = old WHERE is_new;

INSERT INTO main.learned_entities SELECT new FROM people WHERE is_new AND old IN source.learned_entities;

-- A persona that comes back finds the shared memories that it took along.
DELETE FROM remembered WHERE EXISTS (
    SELECT 1 FROM source.memories there JOIN main.memories here USING (digest)
    WHERE there.id = remembered.id AND here.persona IS NULL AND here.owner IS (SELECT new FROM people WHERE old = there.owner));
