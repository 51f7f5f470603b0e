-- Messages as other programs list them. It is filled in order, when one of them asks.
CREATE TABLE mail (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    -- NULL for what is not listed, such as a chat message.
    message_id TEXT UNIQUE,
    at INTEGER NOT NULL
);
CREATE INDEX mail_by_time ON mail (at) WHERE message_id NOT NULL;

CREATE TABLE mail_labels (
    message INTEGER NOT NULL REFERENCES mail ON DELETE CASCADE,
    label TEXT NOT NULL,
    -- That of the message, so that the index gives a label's messages in order.
    at INTEGER NOT NULL,
    PRIMARY KEY (message, label)
) WITHOUT ROWID;
CREATE INDEX mail_by_label ON mail_labels (label, at, message);
