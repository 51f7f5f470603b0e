//! The console's login links and sessions. Only their digests are kept.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Sql, after};
use super::tokens::{digest, new_secret};
use super::{Hub, Parcel, Result, now, outbox};

impl Hub {
    /// Returns its secret.
    pub async fn create_login(&self, lifetime: Duration) -> Result<String> {
        self.create_login_for(None, lifetime).await
    }

    /// Without a member, it is the owner's.
    pub(crate) async fn create_login_for(&self, member: Option<String>, lifetime: Duration) -> Result<String> {
        self.db.write(move |db| create(db, new_secret(), false, member, lifetime)).await
    }

    /// Queues the mail that `parcel` makes of a new login's secret, unless the member has `most` unused ones already.
    pub(crate) async fn mail_login(
        &self,
        member: Option<String>,
        lifetime: Duration,
        most: u32,
        parcel: impl FnOnce(&str) -> Option<Parcel>,
    ) -> Result<()> {
        let secret = new_secret();
        let Some(parcel) = parcel(&secret) else { return Ok(()) };
        let write = move |db: &Connection| {
            let sql = "SELECT count(*) FROM console_keys WHERE member IS ? AND NOT is_session AND expires_at > ?";
            if db.value::<u32>(sql, params![member, now()])? >= Some(most) {
                return Ok(());
            }
            create(db, secret, false, member, lifetime).and_then(|_| outbox::enqueue(db, &parcel))
        };
        self.db.write(write).await.map(|()| self.new_parcels.notify_one())
    }

    /// Uses the login up, and returns the secret of a new session. `None` if it is unknown, used or too old.
    pub async fn redeem_login(&self, secret: &str, lifetime: Duration) -> Result<Option<String>> {
        let sql = "DELETE FROM console_keys WHERE digest = ? AND NOT is_session AND expires_at > ? RETURNING member";
        let digest = digest(secret);
        let redeem = move |db: &Connection| {
            let member = db.rows(sql, params![digest, now()], |row| row.get(0))?.pop();
            member.map(|member| create(db, new_secret(), true, member, lifetime)).transpose()
        };
        self.db.write(redeem).await
    }

    pub async fn has_session(&self, secret: &str) -> Result<bool> {
        Ok(self.session_holder(secret).await?.is_some())
    }

    /// If there is such a session: its member, or none for the owner.
    pub(crate) async fn session_holder(&self, secret: &str) -> Result<Option<Option<String>>> {
        let (sql, digest) =
            ("SELECT member FROM console_keys WHERE digest = ? AND is_session AND expires_at > ?", digest(secret));
        Ok(self.db.read(move |db| db.rows(sql, params![digest, now()], |row| row.get(0))).await?.pop())
    }

    /// That session, or every session and link.
    pub async fn end_sessions(&self, secret: Option<&str>) -> Result<()> {
        let digest = secret.map(digest);
        self.db
            .write(move |db| db.run("DELETE FROM console_keys WHERE digest = coalesce(?, digest)", [digest]).map(drop))
            .await
    }
}

fn create(
    db: &Connection,
    secret: String,
    is_session: bool,
    member: Option<String>,
    lifetime: Duration,
) -> rusqlite::Result<String> {
    db.run("DELETE FROM console_keys WHERE expires_at <= ?", [now()])?;
    db.run(
        "INSERT INTO console_keys VALUES (?, ?, ?, ?)",
        params![digest(&secret), is_session, after(lifetime), member],
    )
    .map(|_| secret)
}
