//! Removes the traces of deleted rows from a database's files, even while Litestream has it open.

use std::fs::File;
use std::path::PathBuf;

use postal::db::Database;

use super::{Error, Result};
use crate::litestream;

/// Empties the write-ahead log.
pub(super) async fn scrub(db: &Database) -> Result<()> {
    let _released = release(db).await?;
    db.scrub().await
}

/// Rewrites the database file, and then empties the write-ahead log.
pub(super) async fn rebuild(db: &Database) -> Result<()> {
    let _released = release(db).await?;
    db.rebuild().await
}

async fn release(db: &Database) -> Result<Option<File>> {
    let file = db.look_up(|db| Ok(PathBuf::from(db.path().unwrap_or_default()))).await?;
    litestream::release(&file).await.map_err(|error| Error::NotCommitted(format!("{error:#}")))
}
