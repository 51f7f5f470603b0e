//! The console's login links and sessions. Only their digests are kept.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Sql, after};
use super::tokens::{digest, new_secret};
use super::{Hub, Parcel, Result, now, outbox};

impl Hub {
    /// Creates a login link for the owner, and returns its secret.
    pub async fn create_login(&self, lifetime: Duration) -> Result<String> {
        self.create_login_for(None, lifetime).await
    }

    /// Creates a login link for `member`, or for the owner if that is `None`, and returns its secret.
    pub(crate) async fn create_login_for(&self, member: Option<String>, lifetime: Duration) -> Result<String> {
        self.db.write(move |db| create(db, new_secret(), false, member, lifetime)).await
    }

    /// Creates a login link and queues the mail that `parcel` renders from its secret. Does nothing if the member
    /// already has `most` unused links.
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

    /// Consumes the login link and returns a new session's secret, or `None` if the link is unknown, used or expired.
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

    /// Returns the session's member, `Some(None)` if it is the owner's session, or `None` if there is no such session.
    pub(crate) async fn session_holder(&self, secret: &str) -> Result<Option<Option<String>>> {
        let (sql, digest) =
            ("SELECT member FROM console_keys WHERE digest = ? AND is_session AND expires_at > ?", digest(secret));
        Ok(self.db.read(move |db| db.rows(sql, params![digest, now()], |row| row.get(0))).await?.pop())
    }

    /// Ends the session with this secret or, given `None`, every session and login link.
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
