-- The place in line of a waiting parcel that has come due, so that one persona's backlog holds up no other.
ALTER TABLE outbox ADD COLUMN turn INTEGER;
DROP INDEX outbox_waiting;
CREATE INDEX outbox_waiting ON outbox (channel, turn, due_at) WHERE state = 'waiting';
CREATE INDEX outbox_turns ON outbox (channel, persona, turn) WHERE state = 'waiting' AND turn IS NOT NULL;
