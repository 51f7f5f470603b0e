-- The names that its writers gave, a line each, for search.
ALTER TABLE threads ADD COLUMN writers TEXT NOT NULL DEFAULT '';
UPDATE threads SET writers = coalesce((
    SELECT group_concat(name, char(10)) FROM (
        SELECT DISTINCT content ->> '$.speaker.name' AS name FROM messages
        WHERE thread = threads.id AND direction = 'inbound')), '');

-- Its reply was erased together with somebody else.
ALTER TABLE messages ADD COLUMN reply_erased INTEGER NOT NULL DEFAULT 0;
