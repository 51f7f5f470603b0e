//! What the operator sees and changes.

use super::*;

pub fn order(db: &Connection, order: Order) -> Sql<bool> {
    let invite = "INSERT OR REPLACE INTO invites (digest, keys_left) VALUES (?, ?)";
    match order {
        Order::Block { target, reason } => {
            // Make the target's queued mail due now, so that the courier sees the block and stops the mail.
            let sql = "UPDATE deliveries SET due_at = min(due_at, 0) WHERE domain = ?1 OR mail IN
                       (SELECT id FROM outbound JOIN keys USING (key) WHERE ?1 IN (key, network))";
            run(db, sql, [&target])?;
            run(db, "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", (target, reason, db::now()))
        }
        Order::Unblock { target } => run(db, "DELETE FROM blocks WHERE target = ?", [target]),
        Order::Invite { code, keys } => run(db, invite, (digest(&["code", &code]), keys)),
        Order::InviteKey(key) => run(db, invite, (digest(&["key", &key.to_string()]), 1)),
        Order::Approve { alias, key } => {
            run(db, "DELETE FROM aliases WHERE alias = ? AND key != ?", (&alias, key.to_string()))?;
            run(
                db,
                "INSERT OR IGNORE INTO aliases SELECT ?, key FROM keys WHERE key = ? AND version > 1 AND NOT released",
                (&alias, key.to_string()),
            )?;
            run(db, "INSERT OR REPLACE INTO approvals VALUES (?, ?)", (&alias, key.to_string()))
        }
        Order::Revoke { alias } => {
            let was_held = run(db, "DELETE FROM aliases WHERE alias = ?", [&alias])?;
            Ok(run(db, "DELETE FROM approvals WHERE alias = ?", [&alias])? || was_held)
        }
        Order::Retry { delivery } => {
            run(db, "UPDATE deliveries SET due_at = 0 WHERE id = coalesce(?, id) AND due_at IS NOT NULL", [delivery])
        }
        Order::Drop { delivery } => {
            run(db, "UPDATE deliveries SET dropped = 1, due_at = min(due_at, 0) WHERE id = ?", [delivery])
        }
    }
}

pub fn hasten(db: &Connection) -> Sql<()> {
    run(db, "UPDATE spool SET due_at = 0 WHERE due_at > 0", [])?;
    order(db, Order::Retry { delivery: None }).map(drop)
}

pub fn sweep(db: &Connection) -> Sql<()> {
    run(db, "DELETE FROM counters WHERE day < ?", [today()])?;
    run(db, "DELETE FROM receipts WHERE day < ?", [today() - RECEIPT_DAYS])?;
    run(db, "DELETE FROM correspondents WHERE day < ?", [today() - CORRESPONDENT_DAYS]).map(drop)
}

pub fn overview(db: &Connection) -> Sql<Overview> {
    let number = |sql| db.value(sql, []).map(Option::unwrap_or_default);
    Ok(Overview {
        keys: number("SELECT count(*) FROM keys WHERE NOT released")?,
        aliases: number("SELECT count(*) FROM aliases")?,
        spooled: number("SELECT count(*) FROM spool")?,
        spooled_bytes: number("SELECT sum(spool_bytes) FROM keys")?,
        queued: number("SELECT count(*) FROM deliveries")?,
    })
}

pub fn blocks(db: &Connection) -> Sql<Vec<Block>> {
    let block = |row: &Row| Ok(Block { target: row.get(0)?, reason: row.get(1)?, since: time(row.get(2)?) });
    db.rows("SELECT target, reason, at FROM blocks ORDER BY at", [], block)
}

pub fn keys(db: &Connection) -> Sql<Vec<KeyRow>> {
    let sql =
        "SELECT key, version, (SELECT json_group_array(alias) FROM aliases WHERE key = keys.key), network, seen_at,
                      (SELECT count(*) FROM spool WHERE key = keys.key),
                      coalesce((SELECT count FROM counters WHERE day = ? AND name = 'mail_per_key ' || key), 0) AS sent,
                      key IN (SELECT target FROM blocks)
               FROM keys WHERE NOT released ORDER BY sent DESC, key";
    db.rows(sql, [today()], |row| {
        Ok(KeyRow {
            key: parsed(row, 0)?,
            version: version(row, 1)?,
            aliases: from_json(row, 2)?,
            network: row.get(3)?,
            last_login: time(row.get(4)?),
            spooled: row.get(5)?,
            sent_today: row.get(6)?,
            blocked: row.get(7)?,
        })
    })
}

pub fn queue(db: &Connection) -> Sql<Vec<QueueRow>> {
    let sql = "SELECT deliveries.id, mail_from, recipients, length(raw), attempts, queued_at, due_at, last_error
               FROM deliveries JOIN outbound ON outbound.id = mail ORDER BY deliveries.id";
    db.rows(sql, [], |row| {
        Ok(QueueRow {
            id: row.get(0)?,
            from: maybe_address(row, 1)?,
            recipients: from_json(row, 2)?,
            bytes: row.get(3)?,
            attempts: row.get(4)?,
            queued_at: time(row.get(5)?),
            next_attempt: row.get::<_, Option<i64>>(6)?.map(|due_at| time(due_at.max(db::now()))),
            last_error: row.get(7)?,
        })
    })
}
