//! Identity conflicts found by the periodic check. A dismissed conflict is kept, so that it is not reported again.

use std::time::Duration;

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::{Identity, existing, get};
use crate::envelope::Contact;
use crate::store::memory::Contradiction;
use crate::store::sql::{self, Name, Sql};
use crate::store::{Hub, IdentityId, Result, now};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConflictKind {
    StaleLink,
    AddressVariant,
    SameName,
    SimilarName,
    ContradictingFacts,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Conflict {
    pub id: i64,
    pub kind: ConflictKind,
    pub identity: Identity,
    pub other: Option<Identity>,
    pub facts: Vec<Fact>,
    pub dismissed: bool,
    pub found_at: DateTime<Utc>,
}

#[derive(Serialize)]
pub struct Fact {
    pub id: i64,
    pub text: String,
}

/// Two identities that may be duplicates, and the kind of evidence.
pub type Duplicate = (ConflictKind, IdentityId, IdentityId);

/// The input of the search for duplicates.
#[derive(Default)]
pub struct Census {
    /// Each entry is an identity's type, name and id.
    pub names: Vec<(String, String, IdentityId)>,
    pub contacts: Vec<(Contact, IdentityId)>,
    pub stale_links: Vec<(IdentityId, IdentityId)>,
}

impl Hub {
    pub async fn census(&self, stale_after: Duration) -> Result<Census> {
        let names = "SELECT type, name, id FROM identities WHERE name_key IS NOT NULL AND agent_id IS NULL UNION ALL
                     SELECT type, full_name, id FROM identities WHERE full_name_key IS NOT NULL";
        let contacts = "SELECT contact, identity FROM identity_channels WHERE basis != 'agent'";
        let links = "SELECT identity, claims FROM identity_links link JOIN identity_channels USING (contact)
                     WHERE link.created_at < ?";
        let census = move |db: &Connection| {
            Ok(Census {
                names: db.rows(names, [], |row| row.try_into())?,
                contacts: db.rows(contacts, [], |row| Ok((sql::name(row, 0)?, row.get(1)?)))?,
                stale_links: db.rows(links, [now() - stale_after.as_millis() as i64], |row| row.try_into())?,
            })
        };
        self.db.read(census).await
    }

    /// Stores the new ones among `duplicates`, and the conflicts between contradicting facts.
    pub async fn record_conflicts(&self, duplicates: Vec<Duplicate>) -> Result<()> {
        let contradictions = self.contradictions().await?;
        let record = move |db: &Connection| {
            duplicates.into_iter().try_for_each(|duplicate| record_pair(db, duplicate))?;
            contradictions.into_iter().try_for_each(|contradiction| record_facts(db, contradiction))?;
            super::forms::find_links(db)?;
            // A conflict between facts is resolved once either fact is forgotten or superseded.
            let sql = "DELETE FROM identity_conflicts WHERE fact IS NOT NULL
                       AND (SELECT count(*) FROM memories WHERE id IN (fact, other_fact) AND superseded_by IS NULL) < 2";
            db.run(sql, []).map(drop)
        };
        self.db.write(record).await
    }

    /// Returns the conflicts, oldest first.
    pub async fn conflicts(&self, with_dismissed: bool) -> Result<Vec<Conflict>> {
        self.first_conflicts(with_dismissed, u32::MAX).await
    }

    pub async fn first_conflicts(&self, with_dismissed: bool, limit: u32) -> Result<Vec<Conflict>> {
        let sql = format!("{SELECT} WHERE ? OR state != 'dismissed' ORDER BY id LIMIT ?");
        self.db.read(move |db| db.rows(&sql, (with_dismissed, limit), |row| read(db, row))).await
    }

    /// Dismisses the conflict and removes any provisional link between its identities. Returns `None` for an unknown
    /// id.
    pub async fn dismiss_conflict(&self, id: i64) -> Result<Option<Conflict>> {
        let dismiss = move |db: &Connection| {
            dismiss(db, id)?;
            Ok(db.rows(&format!("{SELECT} WHERE id = ?"), [id], |row| read(db, row))?.pop())
        };
        self.db.write(dismiss).await
    }

    /// Records that the two identities are different people, and removes their provisional link.
    pub async fn reject_link(&self, claimant: IdentityId, claimed: IdentityId) -> Result<()> {
        let reject = move |db: &Connection| {
            record_pair(db, (ConflictKind::StaleLink, claimant, claimed))?;
            let sql = "SELECT id FROM identity_conflicts WHERE identity = min(?1, ?2) AND other = max(?1, ?2)";
            db.value(sql, [claimant, claimed])?.map_or(Ok(()), |id| dismiss(db, id))
        };
        self.db.write(reject).await
    }
}

/// Leaves out conflicts about forms, which have their own type in [`super::forms`].
const SELECT: &str = "SELECT id, kind, identity, other, state = 'dismissed', found_at, fact, other_fact
     FROM (SELECT * FROM identity_conflicts WHERE carrier IS NULL)";

/// Records a new conflict between two identities, unless either has been merged or erased since the census.
fn record_pair(db: &Connection, (kind, one, another): Duplicate) -> rusqlite::Result<()> {
    let sql = "INSERT INTO identity_conflicts (kind, identity, other, found_at)
               SELECT ?1, ?2, ?3, ?4 WHERE (SELECT count(*) FROM identities WHERE id IN (?2, ?3)) = 2
               AND NOT EXISTS (SELECT 1 FROM identity_conflicts WHERE identity = ?2 AND other = ?3)";
    db.run(sql, params![Name(kind), one.min(another), one.max(another), now()]).map(drop)
}

fn record_facts(db: &Connection, Contradiction { owner, memories }: Contradiction) -> rusqlite::Result<()> {
    let sql = "INSERT INTO identity_conflicts (kind, identity, fact, other_fact, found_at)
               SELECT ?1, id, ?3, ?4, ?5 FROM identities WHERE id = ?2
               AND NOT EXISTS (SELECT 1 FROM identity_conflicts WHERE fact = ?3 AND other_fact = ?4)";
    db.run(sql, params![Name(ConflictKind::ContradictingFacts), owner, memories[0], memories[1], now()]).map(drop)
}

fn dismiss(db: &Connection, id: i64) -> rusqlite::Result<()> {
    db.run("UPDATE identity_conflicts SET state = 'dismissed' WHERE id = ?", [id])?;
    let sql = "DELETE FROM identity_links WHERE contact IN (
                   SELECT contact FROM identity_conflicts conflict
                   JOIN identity_links ON claims IN (conflict.identity, other)
                   JOIN identity_channels channel USING (contact)
                   WHERE conflict.id = ? AND channel.identity IN (conflict.identity, other))";
    db.run(sql, [id]).map(drop)
}

pub(super) fn is_dismissed(db: &Connection, one: IdentityId, another: IdentityId) -> rusqlite::Result<bool> {
    let sql = "SELECT state = 'dismissed' FROM identity_conflicts WHERE identity = min(?1, ?2) AND other = max(?1, ?2)";
    Ok(db.value(sql, [one, another])?.unwrap_or(false))
}

pub(super) fn unannounced(db: &Connection, limit: u32) -> rusqlite::Result<Vec<Conflict>> {
    db.rows(&format!("{SELECT} WHERE state = 'new' ORDER BY id LIMIT ?"), [limit], |row| read(db, row))
}

fn read(db: &Connection, row: &Row) -> rusqlite::Result<Conflict> {
    let facts: [Option<i64>; 2] = [row.get(6)?, row.get(7)?];
    let fact = |row: &Row| Ok(Fact { id: row.get(0)?, text: row.get(1)? });
    Ok(Conflict {
        id: row.get(0)?,
        kind: sql::name(row, 1)?,
        identity: existing(db, row.get(2)?)?,
        other: row.get::<_, Option<_>>(3)?.map(|other| get(db, other)).transpose()?.flatten(),
        facts: db.rows("SELECT id, text FROM memories WHERE id IN (?, ?) ORDER BY id", facts, fact)?,
        dismissed: row.get(4)?,
        found_at: sql::time(row, 5)?,
    })
}
