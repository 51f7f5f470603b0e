//! The console's login links and sessions. Only their digests are kept.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Sql, after};
use super::tokens::{digest, new_secret};
use super::{Hub, Result, now};

impl Hub {
    /// Returns its secret.
    pub async fn create_login(&self, lifetime: Duration) -> Result<String> {
        self.db.write(move |db| create(db, false, lifetime)).await
    }

    /// Uses the login up, and returns the secret of a new session. `None` if it is unknown, used or too old.
    pub async fn redeem_login(&self, secret: &str, lifetime: Duration) -> Result<Option<String>> {
        let (sql, digest) =
            ("DELETE FROM console_keys WHERE digest = ? AND NOT is_session AND expires_at > ?", digest(secret));
        self.db
            .write(move |db| (db.run(sql, params![digest, now()])? > 0).then(|| create(db, true, lifetime)).transpose())
            .await
    }

    pub async fn has_session(&self, secret: &str) -> Result<bool> {
        let (sql, digest) =
            ("SELECT 1 FROM console_keys WHERE digest = ? AND is_session AND expires_at > ?", digest(secret));
        Ok(self.db.read(move |db| db.value::<bool>(sql, params![digest, now()])).await?.is_some())
    }

    /// That session, or every session and link.
    pub async fn end_sessions(&self, secret: Option<&str>) -> Result<()> {
        let digest = secret.map(digest);
        self.db
            .write(move |db| db.run("DELETE FROM console_keys WHERE digest = coalesce(?, digest)", [digest]).map(drop))
            .await
    }
}

fn create(db: &Connection, is_session: bool, lifetime: Duration) -> rusqlite::Result<String> {
    let secret = new_secret();
    db.run("DELETE FROM console_keys WHERE expires_at <= ?", [now()])?;
    db.run("INSERT INTO console_keys VALUES (?, ?, ?)", params![digest(&secret), is_session, after(lifetime)])
        .map(|_| secret)
}
