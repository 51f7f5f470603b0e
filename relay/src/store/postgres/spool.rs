//! Letters that wait for their gateway.

use anyhow::Result;
use postal::db::now;
use postal::key::PublicKey;
use tokio_postgres::Row;

use super::columns::{maybe_address, parsed, unsigned};
use super::pool::Db;
use crate::store::records::{Label, NewLetter, ReturnPath, Spooled, Waiting};
use crate::store::rules::{digest, today};

/// Adds a letter in a single statement, so that accepting a mail takes one round trip and holds no lock across it.
pub async fn add(db: &Db, letter: &NewLetter, mail: Option<&str>) -> Result<()> {
    let NewLetter { sealed, for_version_1, expires_at, .. } = letter;
    let key = letter.key.to_string();
    let (sender, recipient) =
        letter.bounce.as_ref().map(|path| (path.sender.as_str(), path.recipient.as_str())).unzip();
    let author = letter.correspondent.as_ref().map(|author| digest(&[&key, author.folded()]));
    let sql = "WITH noted AS (
                   INSERT INTO correspondents SELECT $8, $9 WHERE $8::bytea IS NOT NULL
                   ON CONFLICT (digest) DO UPDATE SET day = $9 WHERE correspondents.day < $9
               )
               INSERT INTO spool (key, bounce_to, recipient, received_at, expires_at, for_version_1, sealed, mail)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $10)";
    db.run(sql, &[&key, &sender, &recipient, &now(), expires_at, for_version_1, sealed, &author, &today(), &mail])
        .await
        .map(drop)
}

pub async fn waiting(db: Db, key: PublicKey, except: &[i64], count: usize, bytes: usize) -> Result<Waiting> {
    // The query also returns the first letter that cannot be sent now, without its content, to give `more_at`.
    let sql = "SELECT id, key, bounce_to, recipient, received_at, attempts, due_at, for_version_1,
                      CASE WHEN due_at <= $5 AND row_number() OVER in_turn <= $3::bigint
                                AND sum(octet_length(sealed)) OVER in_turn - octet_length(sealed) < $4
                           THEN sealed END
               FROM (SELECT * FROM spool
                     WHERE key = $1 AND id <> ALL($2) AND NOT EXISTS (SELECT FROM blocks WHERE target = $1)
                     ORDER BY due_at, id LIMIT $3::bigint + 1) AS first
               WINDOW in_turn AS (ORDER BY due_at, id) ORDER BY due_at, id";
    let (count, bytes) = (i64::try_from(count)?, i64::try_from(bytes)?);
    let mut letters = Vec::new();
    for row in db.rows(sql, &[&key.to_string(), &except, &count, &bytes, &now()]).await? {
        let Some(sealed) = row.try_get(8)? else { return Ok(Waiting { letters, more_at: row.try_get(6)? }) };
        letters.push(Spooled { label: label(&row)?, for_version_1: row.try_get(7)?, sealed });
    }
    Ok(Waiting { letters, more_at: None })
}

pub async fn postpone(db: Db, letter: i64, until: i64) -> Result<()> {
    db.run("UPDATE spool SET attempts = attempts + 1, due_at = $1 WHERE id = $2", &[&until, &letter]).await.map(drop)
}

/// Deletes a letter. Returns false if the letter was already gone.
pub async fn remove(db: Db, letter: i64) -> Result<bool> {
    db.run("DELETE FROM spool WHERE id = $1", &[&letter]).await
}

pub async fn expired(db: Db) -> Result<(Vec<Label>, Option<i64>)> {
    let sql = "SELECT id, key, bounce_to, recipient, received_at, attempts FROM spool WHERE expires_at <= $1 LIMIT 100";
    let labels = db.rows(sql, &[&now()]).await?.iter().map(label).collect::<Result<_>>()?;
    Ok((labels, db.value("SELECT min(expires_at) FROM spool", &[]).await?))
}

fn label(row: &Row) -> Result<Label> {
    let path = maybe_address(row, 2)?.zip(maybe_address(row, 3)?);
    Ok(Label {
        id: row.try_get(0)?,
        key: parsed(row, 1)?,
        bounce: path.map(|(sender, recipient)| ReturnPath { sender, recipient }),
        received_at: row.try_get(4)?,
        attempts: unsigned(row, 5)?,
    })
}
