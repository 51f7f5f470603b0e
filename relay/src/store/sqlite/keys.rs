//! Enrolment and aliases.

use postal::frame::login::Refusal;

use super::*;

pub fn log_in(db: &Connection, login: &Login) -> Sql<Vec<Verdict>> {
    let token = login.release_token.as_deref().map(|token| digest(&[token]));
    for key in login.release.iter().map(PublicKey::to_string) {
        if run(db, "UPDATE keys SET released = 1 WHERE key = ? AND release_digest = ?", (&key, &token))? {
            run(db, "DELETE FROM aliases WHERE key = ?", [&key])?;
        }
    }
    // Drop every key's old aliases before claiming new ones, so that an alias can move between two keys.
    let mut verdicts = Vec::new();
    for (key, aliases) in &login.claims {
        let error = poll_once(enrolment::enrol(db, &key.to_string(), login))?;
        if error.is_none() {
            let sql = "DELETE FROM aliases WHERE key = ? AND alias NOT IN (SELECT value FROM json_each(?))";
            run(db, sql, (key.to_string(), serde_json::json!(aliases)))?;
        }
        verdicts.push(Verdict { key: *key, error: error.map(Into::into), refused_aliases: Vec::new() });
    }
    for (verdict, (key, aliases)) in
        verdicts.iter_mut().zip(&login.claims).filter(|(verdict, _)| verdict.error.is_none())
    {
        for alias in aliases {
            if let Some(code) = claim(db, &key.to_string(), alias, login)? {
                verdict.refused_aliases.push(Refusal { alias: alias.clone(), code: code.into() });
            }
        }
    }
    Ok(verdicts)
}

/// Claims an alias for a key. Returns the error code if the claim is refused.
fn claim(db: &Connection, key: &str, alias: &str, login: &Login) -> Sql<Option<&'static str>> {
    if alias.contains('@') {
        return poll_once(domains::claim(db, key, alias));
    }
    let facts = AliasFacts {
        holder: db.value("SELECT key FROM aliases WHERE alias = ?", [alias])?,
        approved_for: db.value("SELECT key FROM approvals WHERE alias = ?", [alias])?,
        held_by_key: db
            .value("SELECT count(*) FROM aliases WHERE key = ? AND alias NOT LIKE '%@%'", [key])?
            .unwrap_or(0),
    };
    let refusal = login.alias_refusal(key, &facts);
    if refusal.is_none() && facts.holder.is_none() {
        run(db, "INSERT INTO aliases VALUES (?, ?)", [alias, key])?;
    }
    Ok(refusal)
}

pub fn apply_policy(db: &Connection, policy: AliasPolicy) -> Sql<()> {
    let sql = match policy {
        AliasPolicy::FirstCome => return Ok(()),
        AliasPolicy::Approved => {
            "DELETE FROM aliases WHERE alias NOT LIKE '%@%' AND (alias, key) NOT IN (SELECT alias, key FROM approvals)"
        }
        AliasPolicy::None => "DELETE FROM aliases WHERE alias NOT LIKE '%@%'",
    };
    run(db, sql, []).map(drop)
}

pub fn mailbox(db: &Connection, name: &str) -> Sql<Option<Mailbox>> {
    let sql = "SELECT key, version, key IN (SELECT target FROM blocks), spool_bytes FROM keys
               WHERE key = coalesce((SELECT key FROM aliases WHERE alias = ?1), ?1) AND NOT released";
    let read = |row: &Row| {
        let spool_bytes = row.get::<_, i64>(3)?.unsigned_abs();
        Ok(Mailbox {
            key: parsed(row, 0)?,
            version: version(row, 1)?,
            blocked: row.get(2)?,
            spool_bytes,
            total_bytes: total_bytes(db)?,
        })
    };
    Ok(db.rows(sql, [name], read)?.pop())
}
