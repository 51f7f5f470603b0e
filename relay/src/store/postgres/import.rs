//! Copying a SQLite store into an empty database, in one transaction.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rusqlite::types::Value;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::{ToSql, Type};

use super::Postgres;
use super::columns::storable;
use super::pool::Db;
use crate::store::sqlite::Sqlite;

const TABLES: [(&str, &str); 22] = [
    ("keys", "key, version, release_digest, released, network, seen_at, spool_bytes, queue_bytes, account"),
    ("aliases", "alias, key"),
    ("approvals", "alias, key"),
    ("invites", "digest, keys_left, account, created_at, expires_at"),
    ("blocks", "target, reason, at"),
    ("counters", "day, name, count"),
    ("correspondents", "digest, day"),
    ("receipts", "digest, sent, day"),
    ("spool", "id, key, bounce_to, recipient, received_at, attempts, for_version_1, due_at, expires_at, sealed, mail"),
    ("outbound", "id, key, submission, mail_from, queued_at, raw"),
    ("deliveries", "id, mail, domain, recipients, attempts, due_at, dropped, last_error, account"),
    // These tables have the same columns in the same order in both engines, because shared SQL files create them.
    ("accounts", "*"),
    ("domains", "*"),
    ("dkim_keys", "*"),
    ("trail", "*"),
    ("usage", "*"),
    ("reports", "*"),
    ("policies", "*"),
    ("credentials", "*"),
    ("workspaces", "*"),
    ("retired_tokens", "*"),
    ("copies", "*"),
];

/// Disables the byte-counting triggers during the import, because the copied keys already include their byte counts.
const BEFORE: &str = "
    SET LOCAL idle_in_transaction_session_timeout = 0;
    ALTER TABLE spool DISABLE TRIGGER counted;
    ALTER TABLE outbound DISABLE TRIGGER counted";

const AFTER: &str = "
    UPDATE deliveries SET due_at = 0 WHERE due_at IS NULL;
    UPDATE totals SET bytes = counted.bytes FROM (
        SELECT shard_of(key) AS shard, sum(size) AS bytes
        FROM (SELECT key, octet_length(sealed) AS size FROM spool
              UNION ALL SELECT key, octet_length(raw) FROM outbound) AS stored
        GROUP BY 1
    ) AS counted WHERE totals.shard = counted.shard;
    SELECT setval('spool_id_seq', max(id)) FROM spool;
    SELECT setval('outbound_id_seq', max(id)) FROM outbound;
    SELECT setval('deliveries_id_seq', max(id)) FROM deliveries;
    ALTER TABLE spool ENABLE TRIGGER counted;
    ALTER TABLE outbound ENABLE TRIGGER counted";

impl Postgres {
    pub async fn import(&self, source: &Sqlite) -> Result<()> {
        let copy_all = |db: Db| async move {
            db.client().batch_execute(BEFORE).await?;
            for (table, columns) in TABLES {
                copy(&db, source, table, columns).await?;
            }
            Ok(db.client().batch_execute(AFTER).await?)
        };
        Ok(self.pool.run_within(Duration::MAX, |db| db.clone().in_transaction(copy_all(db))).await?)
    }
}

async fn copy(db: &Db, source: &Sqlite, table: &str, columns: &str) -> Result<()> {
    let select = format!("SELECT {columns} FROM {table}");
    db.client().batch_execute(&format!("LOCK TABLE {table}")).await?;
    ensure!(!db.run(&format!("{select} LIMIT 1"), &[]).await?, "the database is not empty: it has {table}");
    let types: Vec<Type> = db.client().prepare(&select).await?.columns().iter().map(|it| it.type_().clone()).collect();
    let listed = if columns == "*" { String::new() } else { format!("({columns})") };
    let sink = db.client().copy_in(&format!("COPY {table} {listed} FROM STDIN BINARY")).await?;
    let (sender, mut rows) = tokio::sync::mpsc::channel::<Vec<Value>>(4);
    let write = async move {
        let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
        while let Some(row) = rows.recv().await {
            let row: Vec<_> = row.into_iter().zip(&types).map(converted).collect::<Result<_>>()?;
            writer.as_mut().write_raw(row).await?;
        }
        anyhow::Ok(writer.finish().await?)
    };
    let (read, written) = tokio::join!(source.export(select, sender), write);
    ensure!(written? == read?, "not all of {table} was copied");
    Ok(())
}

fn converted((value, to): (Value, &Type)) -> Result<Box<dyn ToSql + Send + Sync>> {
    Ok(match (value, to) {
        (Value::Integer(flag), &Type::BOOL) => Box::new(flag != 0),
        (Value::Integer(number), _) => Box::new(number),
        (Value::Text(text), &Type::BYTEA) => Box::new(text.into_bytes()),
        (Value::Text(text), _) => Box::new(storable(&text)),
        (Value::Blob(bytes), _) => Box::new(bytes),
        (Value::Null, &Type::INT8) => Box::new(None::<i64>),
        (Value::Null, &Type::BYTEA) => Box::new(None::<Vec<u8>>),
        (Value::Null, _) => Box::new(None::<String>),
        (Value::Real(_), _) => bail!("no column holds fractions"),
    })
}
