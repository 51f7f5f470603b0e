-- The copies that the relay keeps for a standby. One whose original has been deleted is to be deleted there too.
CREATE TABLE relay_copies (
    id TEXT PRIMARY KEY,
    original INTEGER REFERENCES originals ON DELETE SET NULL,
    at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX relay_copies_by_original ON relay_copies (original);
CREATE INDEX relay_copies_by_time ON relay_copies (at);
