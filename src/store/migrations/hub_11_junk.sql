-- 0 for the owner and vouched-for people, 1 for proven senders, 2 for unproven mail.
ALTER TABLE messages ADD COLUMN lane INTEGER NOT NULL DEFAULT 1;
-- The domain, network or forwarder whose part of its lane's tokens it draws on.
ALTER TABLE messages ADD COLUMN source TEXT;
-- The later message of a burst, whose run answers this one too.
ALTER TABLE messages ADD COLUMN answered_with TEXT;
CREATE INDEX messages_by_speaker ON messages (speaker);
CREATE INDEX messages_by_burst ON messages (answered_with) WHERE answered_with IS NOT NULL;

ALTER TABLE jobs ADD COLUMN lane INTEGER NOT NULL DEFAULT 1;
DROP INDEX jobs_ready_by_persona;
CREATE INDEX jobs_ready_by_persona ON jobs (needs_model, persona, lane, turn) WHERE state = 'ready';

-- What the operator has said of a sender. Their unproven mail may be a forger's, so it has a ruling of its own.
CREATE TABLE spam_rulings (
    contact TEXT NOT NULL,
    proven INTEGER NOT NULL,
    is_spam INTEGER NOT NULL,
    PRIMARY KEY (contact, proven)
) WITHOUT ROWID;

-- What is to expire as spam.
CREATE TABLE spam (
    message TEXT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    since INTEGER NOT NULL
) WITHOUT ROWID;
