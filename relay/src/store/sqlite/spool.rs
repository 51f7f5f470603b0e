//! Letters that wait for their gateway.

use super::*;

pub fn add(db: &Connection, letter: &NewLetter, mail: Option<&str>) -> Sql<()> {
    let key = letter.key.to_string();
    let (sender, recipient) =
        letter.bounce.as_ref().map(|path| (path.sender.as_str(), path.recipient.as_str())).unzip();
    let sql = "INSERT INTO spool (key, bounce_to, recipient, received_at, expires_at, for_version_1, sealed, mail)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    run(db, sql, (&key, sender, recipient, db::now(), letter.expires_at, letter.for_version_1, &letter.sealed, mail))?;
    letter.correspondent.iter().try_for_each(|author| add_correspondent(db, &key, author))
}

pub fn add_correspondent(db: &Connection, key: &str, address: &Address) -> Sql<()> {
    let sql = "INSERT INTO correspondents VALUES (?1, ?2) ON CONFLICT DO UPDATE SET day = ?2 WHERE day < ?2";
    run(db, sql, (digest(&[key, address.folded()]), today())).map(drop)
}

pub fn introduce(db: &Connection, visitor: &Visitor) -> Sql<()> {
    let key = visitor.key.to_string();
    match charge(db, &visitor.limits, &visitor.allowances(&key))? {
        Some(_) => Ok(()),
        None => add_correspondent(db, &key, &visitor.address),
    }
}

pub fn waiting(db: &Connection, key: PublicKey, except: &[i64], count: usize, bytes: usize) -> Sql<Waiting> {
    let mut statement = db.prepare_cached(
        "SELECT id, key, bounce_to, recipient, received_at, attempts, due_at, for_version_1 FROM spool
         WHERE key = ?1 AND id NOT IN (SELECT value FROM json_each(?2)) AND ?1 NOT IN (SELECT target FROM blocks)
         ORDER BY due_at, id",
    )?;
    let mut found = statement.query((key.to_string(), serde_json::json!(except)))?;
    let (mut letters, mut taken) = (Vec::new(), 0);
    while let Some(row) = found.next()? {
        let (label, due_at) = (label(row)?, row.get(6)?);
        if letters.len() >= count || taken >= bytes || due_at > db::now() {
            return Ok(Waiting { letters, more_at: Some(due_at) });
        }
        let sealed: Vec<u8> = db.value("SELECT sealed FROM spool WHERE id = ?", [label.id])?.unwrap_or_default();
        taken += sealed.len();
        letters.push(Spooled { label, for_version_1: row.get(7)?, sealed });
    }
    Ok(Waiting { letters, more_at: None })
}

pub fn postpone(db: &Connection, letter: i64, until: i64) -> Sql<()> {
    run(db, "UPDATE spool SET attempts = attempts + 1, due_at = ? WHERE id = ?", [until, letter]).map(drop)
}

pub fn remove(db: &Connection, letter: i64, bounce: Option<OwnMail>) -> Sql<()> {
    match (run(db, "DELETE FROM spool WHERE id = ?", [letter])?, bounce) {
        (true, Some(bounce)) => queue::add_own(db, &bounce),
        _ => Ok(()),
    }
}

pub fn expired(db: &Connection) -> Sql<(Vec<Label>, Option<i64>)> {
    let sql = "SELECT id, key, bounce_to, recipient, received_at, attempts FROM spool WHERE expires_at <= ? LIMIT 100";
    Ok((db.rows(sql, [db::now()], label)?, db.value("SELECT min(expires_at) FROM spool", [])?))
}

fn label(row: &Row) -> Sql<Label> {
    let path = maybe_address(row, 2)?.zip(maybe_address(row, 3)?);
    Ok(Label {
        id: row.get(0)?,
        key: parsed(row, 1)?,
        bounce: path.map(|(sender, recipient)| ReturnPath { sender, recipient }),
        received_at: row.get(4)?,
        attempts: row.get(5)?,
    })
}
