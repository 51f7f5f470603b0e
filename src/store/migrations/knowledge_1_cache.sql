-- What was made of a file that is slow to read, as JSON. The digest is of its bytes and of what read them.
CREATE TABLE conversions (
    persona TEXT NOT NULL,
    file TEXT NOT NULL,
    digest BLOB NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (persona, file)
);

-- `passage` is a hash of the passage's text.
CREATE TABLE passage_vectors (
    persona TEXT NOT NULL,
    file TEXT NOT NULL,
    passage INTEGER NOT NULL,
    model TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (persona, file, passage)
);
