//! Digests of the files written by runs that somebody other than an admin may have steered.

use rusqlite::Connection;

use super::sql::Sql;
use super::{History, Result};

impl History {
    pub async fn mark_foreign_file(&self, digest: [u8; 32]) -> Result<()> {
        self.db.write(move |db| db.run("INSERT OR IGNORE INTO foreign_files VALUES (?)", [digest]).map(drop)).await
    }

    pub async fn has_foreign_file(&self, digests: Vec<[u8; 32]>) -> Result<bool> {
        let read = move |db: &Connection| {
            let find = |digest| db.value("SELECT 1 FROM foreign_files WHERE digest = ?", [digest]).transpose();
            digests.into_iter().find_map(find).unwrap_or(Ok(false))
        };
        self.db.read(read).await
    }
}
