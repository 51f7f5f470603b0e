//! Moving a relay from SQLite to PostgreSQL.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use postal::lock::Lock;

use crate::store::postgres::Postgres;
use crate::store::sqlite::Sqlite;
use crate::store::{self, Overview, Store};
use crate::{Config, keys, operator};

/// Copies the whole store in one transaction, and returns an overview of the new database.
pub async fn to_postgres(workspace: &Path) -> Result<Overview> {
    let (config, file) = (Config::load(workspace)?, store::sqlite_file(workspace));
    let target = Postgres::open(workspace, &config.database)?.context("set database.url in relay.toml first")?;
    ensure!(file.exists(), "there is no {} to move", file.display());
    let Some(_lock) = Lock::acquire(&operator::lock_file(workspace)).await? else { bail!("stop the relay first") };
    let source = Sqlite::open(&file)?;
    // Flush the write-ahead log into the database file, because only that file is renamed below.
    source.scrub().await?;
    keys::share(workspace, &config, &target).await?;
    target.import(&source).await?;
    drop(source);
    std::fs::rename(&file, file.with_extension("db.migrated"))
        .with_context(|| format!("all is copied, but {} must be moved away", file.display()))?;
    Ok(target.overview().await?)
}

/// Fails if the SQLite file still holds data. A node on an empty database would refuse those addresses as unknown.
pub(crate) async fn ensure_nothing_left_behind(workspace: &Path) -> Result<()> {
    let file = store::sqlite_file(workspace);
    if file.exists() {
        let Overview { keys, spooled, queued, .. } = Sqlite::open(&file)?.overview().await?;
        ensure!(
            keys + spooled + queued == 0,
            "database.url is set, but {} still holds a relay; run `protege relay migrate`, or move the file away",
            file.display()
        );
    }
    Ok(())
}
