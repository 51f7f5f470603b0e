//! New senders and conflicts that the owner has yet to be told about or to decide.

use std::time::Duration;

use rusqlite::{Connection, Row};
use serde::Serialize;

use super::bindings::FRESH_LINKS;
use super::{Basis, Conflict, Identity, conflicts, existing, get};
use crate::envelope::Contact;
use crate::store::sql::{self, Sql, elapsed};
use crate::store::{Hub, Result};

/// The first few of `total` unannounced items.
pub struct News<T> {
    pub items: Vec<T>,
    pub total: u32,
    /// A cursor past the last item, for marking the items as announced.
    pub through: i64,
}

pub struct Newcomer {
    pub contact: Contact,
    pub basis: Basis,
    pub identity: Identity,
    pub claims: Option<Identity>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdentityCounts {
    pub total: u32,
    pub unknown: u32,
    pub provisional_links: u32,
    pub conflicts: u32,
}

impl std::fmt::Display for IdentityCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { total, unknown, provisional_links, conflicts } = self;
        write!(f, "{total} identities, {unknown} unknown, {provisional_links} provisional links, {conflicts} conflicts")
    }
}

impl Hub {
    pub async fn newcomers(&self, limit: u32) -> Result<News<Newcomer>> {
        // List links and merges first, since the owner should review those.
        let sql =
            "SELECT contact, basis, identity, claims FROM identity_channels LEFT JOIN identity_links USING (contact)
                   WHERE news IS NOT NULL ORDER BY claims IS NULL AND basis IN ('proven', 'unproven'), news LIMIT ?";
        let newcomer = |db: &Connection, row: &Row| {
            let claims = row.get::<_, Option<_>>(3)?.map(|id| get(db, id)).transpose()?.flatten();
            let (contact, basis) = (sql::name(row, 0)?, sql::name(row, 1)?);
            Ok(Newcomer { contact, basis, identity: existing(db, row.get(2)?)?, claims })
        };
        let extent = "SELECT count(*), coalesce(max(news), 0) FROM identity_channels WHERE news IS NOT NULL";
        self.db.read(move |db| news(db, db.rows(sql, [limit], |row| newcomer(db, row))?, extent)).await
    }

    pub async fn newcomers_told(&self, through: i64) -> Result<()> {
        let sql = "UPDATE identity_channels SET news = NULL WHERE news <= ?";
        self.db.write(move |db| db.run(sql, [through]).map(drop)).await
    }

    pub async fn new_conflicts(&self, limit: u32) -> Result<News<Conflict>> {
        let extent =
            "SELECT count(*), coalesce(max(id), 0) FROM identity_conflicts WHERE state = 'new' AND carrier IS NULL";
        self.db.read(move |db| news(db, conflicts::unannounced(db, limit)?, extent)).await
    }

    pub async fn conflicts_told(&self, through: i64) -> Result<()> {
        let sql = "UPDATE identity_conflicts SET state = 'announced' WHERE state = 'new' AND id <= ?";
        self.db.write(move |db| db.run(sql, [through]).map(drop)).await
    }

    /// Returns the time since the owner was last notified about `topic`.
    pub async fn since_notice(&self, topic: &'static str) -> Result<Option<Duration>> {
        Ok(self.db.read(move |db| db.value("SELECT at FROM notices WHERE topic = ?", [topic])).await?.map(elapsed))
    }

    /// Counts the open conflicts, plus the provisional links that are not yet listed as conflicts.
    pub(crate) async fn undecided_identities(&self) -> Result<u32> {
        let sql = format!(
            "SELECT count(*) + (SELECT count(*) FROM {FRESH_LINKS}) FROM identity_conflicts WHERE state != 'dismissed'"
        );
        Ok(self.db.read(move |db| db.value(&sql, [])).await?.unwrap_or(0))
    }

    pub async fn identity_counts(&self) -> Result<IdentityCounts> {
        let sql = "SELECT count(*), count(*) FILTER (WHERE role = 'unknown' AND type IN ('human', 'bot')),
                          (SELECT count(*) FROM identity_links),
                          (SELECT count(*) FROM identity_conflicts WHERE state != 'dismissed') FROM identities";
        let (total, unknown, provisional_links, conflicts) =
            self.db.read(move |db| db.query_row(sql, [], |row| row.try_into())).await?;
        Ok(IdentityCounts { total, unknown, provisional_links, conflicts })
    }
}

fn news<T>(db: &Connection, items: Vec<T>, extent: &str) -> rusqlite::Result<News<T>> {
    let (total, through) = db.query_row(extent, [], |row| row.try_into())?;
    Ok(News { items, total, through })
}
