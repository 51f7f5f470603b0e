-- Where the inbox shows it: 0 among conversations, 1 with bulk and machine mail, 2 with spam.
ALTER TABLE threads ADD COLUMN shelf INTEGER NOT NULL DEFAULT 0;
UPDATE threads SET shelf = 1 WHERE NOT EXISTS (
    SELECT 1 FROM messages WHERE thread = threads.id
    AND (set_aside IS NULL OR coalesce(content ->> 'kind', 'person') = 'person'));
CREATE INDEX threads_by_shelf ON threads (shelf, updated_at, id);
