-- A smarthost's own id for a mail, up to the @. Answers and bounces cite it where it has replaced our Message-ID.
CREATE TABLE given_ids (
    id TEXT NOT NULL,
    parcel TEXT NOT NULL REFERENCES outbox ON DELETE CASCADE,
    PRIMARY KEY (id, parcel)
) WITHOUT ROWID;
CREATE INDEX given_ids_by_parcel ON given_ids (parcel);

-- Drafts that have been put in a mailbox's Drafts folder. A row outlives its draft until the copy has been removed.
CREATE TABLE mailbox_drafts (
    mailbox TEXT NOT NULL,
    draft TEXT NOT NULL,
    -- False from just before the copy is made until just after, so that a crash leaves none that nobody knows of.
    is_made INTEGER NOT NULL,
    PRIMARY KEY (mailbox, draft)
) WITHOUT ROWID;
