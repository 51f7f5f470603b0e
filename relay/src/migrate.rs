//! Moving a relay from SQLite to PostgreSQL.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use postal::lock::Lock;

use crate::store::postgres::Postgres;
use crate::store::sqlite::Sqlite;
use crate::store::{self, Overview, Store};
use crate::{Config, keys, operator};

/// Copies everything, or nothing. Returns what the database then holds.
pub async fn to_postgres(workspace: &Path) -> Result<Overview> {
    let (config, file) = (Config::load(workspace)?, store::sqlite_file(workspace));
    let target = Postgres::open(workspace, &config.database)?.context("set database.url in relay.toml first")?;
    ensure!(file.exists(), "there is no {} to move", file.display());
    let Some(_lock) = Lock::acquire(&operator::lock_file(workspace)).await? else { bail!("stop the relay first") };
    let source = Sqlite::open(&file)?;
    // The file is renamed without its log.
    source.scrub().await?;
    keys::share(workspace, &config, &target).await?;
    target.import(&source).await?;
    drop(source);
    std::fs::rename(&file, file.with_extension("db.migrated"))
        .with_context(|| format!("all is copied, but {} must be moved away", file.display()))?;
    Ok(target.overview().await?)
}

/// A node that started on an empty database would refuse the addresses in its SQLite file as unknown.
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
