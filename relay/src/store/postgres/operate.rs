//! What the operator sees and changes.

use anyhow::Result;
use postal::db::now;
use tokio_postgres::Row;

use super::cluster::announce_anything;
use super::columns::{addresses, maybe_address, parsed, unsigned, version};
use super::pool::Db;
use crate::store::records::{Block, KeyRow, Order, Overview, QueueRow};
use crate::store::rules::{CORRESPONDENT_DAYS, RECEIPT_DAYS, digest, time, today};

pub async fn order(db: Db, order: &Order) -> Result<bool> {
    announce_anything(db.client()).await?;
    let invite = "INSERT INTO invites VALUES ($1, $2) ON CONFLICT (digest) DO UPDATE SET keys_left = $2";
    match order {
        Order::Block { target, reason } => {
            // Make the target's queued mail due now, so that the courier sees the block and stops the mail.
            let sql = "UPDATE deliveries SET due_at = 0 WHERE due_at > 0 AND (domain = $1 OR mail IN
                       (SELECT id FROM outbound JOIN keys USING (key) WHERE $1 IN (key, network)))";
            db.run(sql, &[target]).await?;
            let sql = "INSERT INTO blocks VALUES ($1, $2, $3) ON CONFLICT (target) DO UPDATE SET reason = $2, at = $3";
            db.run(sql, &[target, reason, &now()]).await
        }
        Order::Unblock { target } => db.run("DELETE FROM blocks WHERE target = $1", &[target]).await,
        Order::Invite { code, keys } => db.run(invite, &[&digest(&["code", code]), &i64::from(*keys)]).await,
        Order::InviteKey(key) => db.run(invite, &[&digest(&["key", &key.to_string()]), &1i64]).await,
        Order::Approve { alias, key } => {
            let key = key.to_string();
            db.run("DELETE FROM aliases WHERE alias = $1 AND key <> $2", &[alias, &key]).await?;
            let sql = "INSERT INTO aliases SELECT $1, key FROM keys WHERE key = $2 AND version > 1 AND NOT released
                       ON CONFLICT (alias) DO UPDATE SET key = $2";
            db.run(sql, &[alias, &key]).await?;
            db.run("INSERT INTO approvals VALUES ($1, $2) ON CONFLICT (alias) DO UPDATE SET key = $2", &[alias, &key])
                .await
        }
        Order::Revoke { alias } => {
            let was_held = db.run("DELETE FROM aliases WHERE alias = $1", &[alias]).await?;
            Ok(db.run("DELETE FROM approvals WHERE alias = $1", &[alias]).await? || was_held)
        }
        Order::Retry { delivery } => {
            db.run("UPDATE deliveries SET due_at = 0 WHERE id = coalesce($1, id) AND due_at IS NOT NULL", &[delivery])
                .await
        }
        Order::Drop { delivery } => {
            let sql = "UPDATE deliveries SET dropped = true, due_at = CASE WHEN due_at IS NOT NULL THEN 0 END
                       WHERE id = $1";
            db.run(sql, &[delivery]).await
        }
    }
}

pub async fn hasten(db: Db) -> Result<()> {
    db.run("UPDATE spool SET due_at = 0 WHERE due_at > 0", &[]).await?;
    db.run("UPDATE deliveries SET due_at = 0 WHERE due_at > 0", &[]).await.map(drop)
}

pub async fn sweep(db: Db) -> Result<()> {
    db.run("DELETE FROM sockets WHERE node NOT IN (SELECT id FROM nodes)", &[]).await?;
    db.run("DELETE FROM counters WHERE day < $1", &[&today()]).await?;
    db.run("DELETE FROM receipts WHERE day < $1", &[&(today() - RECEIPT_DAYS)]).await?;
    db.run("DELETE FROM correspondents WHERE day < $1", &[&(today() - CORRESPONDENT_DAYS)]).await.map(drop)
}

pub async fn overview(db: Db) -> Result<Overview> {
    Ok(Overview {
        keys: db.number("SELECT count(*) FROM keys WHERE NOT released", &[]).await?,
        aliases: db.number("SELECT count(*) FROM aliases", &[]).await?,
        spooled: db.number("SELECT count(*) FROM spool", &[]).await?,
        spooled_bytes: db.number("SELECT sum(spool_bytes)::bigint FROM keys", &[]).await?,
        queued: db.number("SELECT count(*) FROM deliveries", &[]).await?,
    })
}

pub async fn blocks(db: Db) -> Result<Vec<Block>> {
    let block =
        |row: &Row| Ok(Block { target: row.try_get(0)?, reason: row.try_get(1)?, since: time(row.try_get(2)?) });
    db.rows("SELECT target, reason, at FROM blocks ORDER BY at", &[]).await?.iter().map(block).collect()
}

pub async fn keys(db: Db) -> Result<Vec<KeyRow>> {
    let sql = "SELECT key, version, array(SELECT alias FROM aliases WHERE key = keys.key ORDER BY alias), network,
                      seen_at, (SELECT count(*) FROM spool WHERE key = keys.key),
                      coalesce((SELECT count FROM counters WHERE day = $1 AND name = 'mail_per_key ' || key), 0) AS sent,
                      EXISTS (SELECT FROM blocks WHERE target = key)
               FROM keys WHERE NOT released ORDER BY sent DESC, key";
    let key = |row: &Row| {
        Ok(KeyRow {
            key: parsed(row, 0)?,
            version: version(row, 1)?,
            aliases: row.try_get(2)?,
            network: row.try_get(3)?,
            last_login: time(row.try_get(4)?),
            spooled: row.try_get(5)?,
            sent_today: row.try_get(6)?,
            blocked: row.try_get(7)?,
        })
    };
    db.rows(sql, &[&today()]).await?.iter().map(key).collect()
}

pub async fn queue(db: Db) -> Result<Vec<QueueRow>> {
    let sql = "SELECT deliveries.id, mail_from, recipients, octet_length(raw)::bigint, attempts, queued_at, due_at,
                      last_error
               FROM deliveries JOIN outbound ON outbound.id = mail ORDER BY deliveries.id";
    let delivery = |row: &Row| {
        Ok(QueueRow {
            id: row.try_get(0)?,
            from: maybe_address(row, 1)?,
            recipients: addresses(row, 2)?,
            bytes: row.try_get(3)?,
            attempts: unsigned(row, 4)?,
            queued_at: time(row.try_get(5)?),
            next_attempt: row.try_get::<_, Option<i64>>(6)?.map(|due_at| time(due_at.max(now()))),
            last_error: row.try_get(7)?,
        })
    };
    db.rows(sql, &[]).await?.iter().map(delivery).collect()
}
