-- Both engines run this, each with triggers of its own.

CREATE TABLE accounts (
    name TEXT PRIMARY KEY,
    made_by TEXT NOT NULL, -- 'operator', or 'enrolment' for a gateway that came without an account
    created_at BIGINT, -- null if its keys are older than accounts are
    contact TEXT,
    state TEXT NOT NULL DEFAULT 'active',
    reason TEXT,
    since BIGINT, -- when the state last changed
    -- Null stands for the relay's default.
    mail_per_day BIGINT,
    cold_per_day BIGINT,
    quota_bytes BIGINT,
    -- Triggers keep these the sums over its keys.
    spool_bytes BIGINT NOT NULL DEFAULT 0,
    queue_bytes BIGINT NOT NULL DEFAULT 0
);

-- Empty once the account has been removed.
ALTER TABLE keys ADD COLUMN account TEXT NOT NULL DEFAULT '';
-- Keys with one release token are one gateway's.
UPDATE keys SET account = 'gateway-' || substr(coalesce(nullif(lower(hex(release_digest)), ''), key), 1, 12);
INSERT INTO accounts (name, made_by, spool_bytes, queue_bytes)
    SELECT account, 'enrolment', sum(spool_bytes), sum(queue_bytes) FROM keys GROUP BY account;
CREATE INDEX keys_by_account ON keys (account);
CREATE INDEX keys_by_gateway ON keys (release_digest, seen_at);
CREATE INDEX accounts_in_trouble ON accounts (name) WHERE state <> 'active';

ALTER TABLE invites ADD COLUMN account TEXT; -- null until one that was made for no account is first used

-- Empty for the relay's own mail.
ALTER TABLE deliveries ADD COLUMN account TEXT NOT NULL DEFAULT '';
UPDATE deliveries SET account = coalesce((SELECT keys.account FROM outbound JOIN keys USING (key) WHERE outbound.id = mail), '');
DROP INDEX deliveries_by_time;
CREATE INDEX deliveries_by_time ON deliveries (due_at, domain, account);

-- The letter's mail in `trail`.
ALTER TABLE spool ADD COLUMN mail TEXT;

-- Several accounts may ask for a name, and only one can have proven it. Its aliases are stored as name@domain.
CREATE TABLE domains (
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    token TEXT NOT NULL, -- what its owner publishes to prove it
    created_at BIGINT NOT NULL,
    proven_at BIGINT,
    catch_all TEXT,
    PRIMARY KEY (account, name)
);
CREATE UNIQUE INDEX proven_domains ON domains (name) WHERE proven_at IS NOT NULL;

-- The shared domain has the empty account, and until it is first rotated its keys are the files in certs/.
CREATE TABLE dkim_keys (
    account TEXT NOT NULL,
    domain TEXT NOT NULL,
    selector TEXT NOT NULL,
    active_at BIGINT, -- null until its records have been seen in DNS
    pem TEXT NOT NULL,
    PRIMARY KEY (account, domain, selector)
);

-- What has happened to each mail. Ids begin with their time, so the one index is appended to, and gives the old ones.
CREATE TABLE trail (
    mail TEXT NOT NULL,
    at BIGINT NOT NULL,
    account TEXT NOT NULL,
    step TEXT NOT NULL,
    own TEXT NOT NULL, -- the address at this relay
    domain TEXT NOT NULL, -- that of the other address
    party TEXT NOT NULL, -- digests of the other address, and of the Message-ID
    message TEXT NOT NULL,
    detail TEXT NOT NULL,
    counts BIGINT NOT NULL -- 1 if it counts against the account, whether or not the trail shows that the mail was cold
);
CREATE INDEX trail_by_mail ON trail (mail);
CREATE INDEX trouble_by_account ON trail (account, at) WHERE step IN ('bounced', 'complaint', 'spam');

CREATE TABLE usage (account TEXT, day BIGINT, step TEXT, count BIGINT NOT NULL, PRIMARY KEY (account, day, step));

CREATE TABLE reports (
    domain TEXT NOT NULL,
    digest TEXT NOT NULL, -- of its sender's domain, its kind and its id, so that a repeat counts once
    at BIGINT NOT NULL,
    reporter TEXT NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (domain, digest)
);

-- Other domains' MTA-STS policies.
CREATE TABLE policies (domain TEXT PRIMARY KEY, id TEXT NOT NULL, expires_at BIGINT NOT NULL, text TEXT NOT NULL);

-- The operator's login links, sessions and tokens.
CREATE TABLE credentials (digest TEXT PRIMARY KEY, kind TEXT NOT NULL, name TEXT UNIQUE, created_at BIGINT NOT NULL, expires_at BIGINT);
