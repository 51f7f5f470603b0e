-- For what was sent: the job that sent it, and the message that it is the reply to.
ALTER TABLE messages ADD COLUMN job TEXT;
ALTER TABLE messages ADD COLUMN answers TEXT;
-- It is here for the operator to see, and enters no prompt until its job has dealt with it.
ALTER TABLE messages ADD COLUMN pending INTEGER NOT NULL DEFAULT 0;

-- Until now an id said whose output it was. An approved draft or a person's reply had a job of its own, and is taken
-- to answer the message before it.
UPDATE messages SET job = substr(id, 1, 20), answers = iif(id LIKE '%r', coalesce(
    (SELECT id FROM messages asked WHERE asked.id = substr(messages.id, 1, 20)),
    (SELECT id FROM messages asked WHERE asked.thread = messages.thread AND asked.seq < messages.seq
        AND asked.direction != 'outbound' AND asked.set_aside IS NULL ORDER BY asked.seq DESC LIMIT 1)), NULL)
WHERE length(id) > 20;
CREATE INDEX messages_by_job ON messages (job) WHERE job IS NOT NULL;
CREATE INDEX messages_by_answered ON messages (answers) WHERE answers IS NOT NULL;
