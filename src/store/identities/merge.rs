//! Merges two identities atomically. History refers to people by address, so it is not touched.

use rusqlite::{Connection, Result};
use serde::Serialize;

use super::{Identity, edit, existing, name_key};
use crate::store::sql::Sql;
use crate::store::{self, Hub, IdentityId, Role, memory};

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Merged {
    /// The primary, as it is afterwards.
    #[serde(flatten)]
    pub identity: Identity,
    /// The secondary, as it was.
    pub absorbed: Identity,
    pub memories_moved: usize,
    pub dry_run: bool,
}

impl Hub {
    /// Merges `secondary` into `primary`. A dry run performs the merge and rolls it back.
    pub async fn merge(&self, primary: IdentityId, secondary: IdentityId, dry_run: bool) -> store::Result<Merged> {
        let change = move |db: &Connection| {
            db.execute_batch("SAVEPOINT merge")?;
            let merged = merge(db, primary, secondary)?;
            db.execute_batch(if dry_run { "ROLLBACK TO merge; RELEASE merge" } else { "RELEASE merge" })?;
            Ok(Merged { dry_run, ..merged })
        };
        self.db.write(change).await
    }
}

pub(super) fn merge(db: &Connection, primary: IdentityId, secondary: IdentityId) -> Result<Merged> {
    let (absorbed, pair) = (existing(db, secondary)?, [primary, secondary]);
    let memories_moved = memory::merge(db, primary, secondary)?;
    db.run("UPDATE identity_channels SET identity = ?1 WHERE identity = ?2", pair)?;
    db.run("UPDATE identity_links SET claims = ?1 WHERE claims = ?2", pair)?;
    db.run(
        "DELETE FROM identity_links WHERE claims = ?1
         AND contact IN (SELECT contact FROM identity_channels WHERE identity = ?1)",
        [primary],
    )?;
    // Carry the secondary's conflicts over, so that dismissed ones stay dismissed.
    db.run("UPDATE OR IGNORE identity_conflicts SET identity = ?1 WHERE identity = ?2 AND other IS NULL", pair)?;
    db.run(
        "UPDATE OR REPLACE identity_conflicts
         SET identity = min(?1, identity + other - ?2), other = max(?1, identity + other - ?2)
         WHERE state = 'dismissed' AND ?2 IN (identity, other) AND ?1 NOT IN (identity, other)",
        pair,
    )?;
    db.run("DELETE FROM identities WHERE id = ?", [secondary])?;
    let identity = edit(db, primary, |identity| fill_gaps(identity, absorbed.clone()))?;
    Ok(Merged { identity, absorbed, memories_moved, dry_run: false })
}

fn fill_gaps(primary: &mut Identity, secondary: Identity) {
    if primary.is_operator() {
        primary.role = Role::Admin;
    } else if primary.role == Role::Unknown {
        primary.role = secondary.role;
    }
    if name_key(&primary.name).is_none() && name_key(&secondary.name).is_some() {
        (primary.name, primary.confidence) = (secondary.name, secondary.confidence);
    }
    primary.full_name = primary.full_name.take().or(secondary.full_name);
    primary.traits = secondary.traits.into_iter().chain(primary.traits.clone()).collect();
    primary.style = secondary.style.into_iter().chain(primary.style.clone()).collect();
    primary.attributes = secondary.attributes.into_iter().chain(primary.attributes.clone()).collect();
}
