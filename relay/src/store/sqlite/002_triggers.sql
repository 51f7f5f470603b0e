-- The two engines have no name in common for the type of these columns.
ALTER TABLE invites ADD COLUMN created_at INTEGER;
ALTER TABLE invites ADD COLUMN expires_at INTEGER;

CREATE TRIGGER key_counted AFTER UPDATE OF spool_bytes, queue_bytes ON keys BEGIN
    UPDATE accounts SET spool_bytes = spool_bytes + new.spool_bytes - old.spool_bytes,
                        queue_bytes = queue_bytes + new.queue_bytes - old.queue_bytes
    WHERE name = new.account;
END;
CREATE TRIGGER key_moved AFTER UPDATE OF account ON keys WHEN old.account <> new.account BEGIN
    UPDATE accounts SET spool_bytes = spool_bytes - old.spool_bytes, queue_bytes = queue_bytes - old.queue_bytes
    WHERE name = old.account;
    UPDATE accounts SET spool_bytes = spool_bytes + new.spool_bytes, queue_bytes = queue_bytes + new.queue_bytes
    WHERE name = new.account;
END;
