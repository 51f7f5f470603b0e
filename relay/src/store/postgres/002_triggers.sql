-- The two engines have no name in common for the type of these columns.
ALTER TABLE invites ADD COLUMN created_at BIGINT;
ALTER TABLE invites ADD COLUMN expires_at BIGINT;

CREATE FUNCTION count_key() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF old.account = new.account THEN
        UPDATE accounts SET spool_bytes = spool_bytes + new.spool_bytes - old.spool_bytes,
                            queue_bytes = queue_bytes + new.queue_bytes - old.queue_bytes
        WHERE name = new.account;
    ELSE
        UPDATE accounts SET spool_bytes = spool_bytes - old.spool_bytes, queue_bytes = queue_bytes - old.queue_bytes
        WHERE name = old.account;
        UPDATE accounts SET spool_bytes = spool_bytes + new.spool_bytes, queue_bytes = queue_bytes + new.queue_bytes
        WHERE name = new.account;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER UPDATE ON keys FOR EACH ROW
    WHEN ((old.account, old.spool_bytes, old.queue_bytes) <> (new.account, new.spool_bytes, new.queue_bytes))
    EXECUTE FUNCTION count_key();
