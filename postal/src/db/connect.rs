//! Opens a database file and applies its migrations.

use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use rusqlite::config::DbConfig::{SQLITE_DBCONFIG_ENABLE_QPSG, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE};
use rusqlite::{Connection, ffi};
use rusqlite_migration::{M, Migrations};

use super::{Error, Result};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn up_to_date(path: &Path, migrations: &[&str]) -> Result<Connection> {
    let failed = |detail: String| Error::Open { path: path.into(), detail };
    if path.exists() {
        let (connection, found) = with_format(path).map_err(|error| failed(error.to_string()))?;
        if found as usize > migrations.len() {
            return Err(Error::Newer { path: path.into(), found, known: migrations.len() });
        } else if found as usize == migrations.len() {
            return configure(connection).map_err(|error| failed(error.to_string()));
        }
    }
    migrate(path, migrations).map_err(|error| failed(error.to_string()))
}

/// Opens the file and reads its format version. It does not checkpoint on close, so a newer release's file is intact.
fn with_format(path: &Path) -> rusqlite::Result<(Connection, u32)> {
    let connection = open(path)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let format = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    Ok((connection, format))
}

fn migrate(path: &Path, migrations: &[&str]) -> std::result::Result<Connection, Box<dyn std::error::Error>> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    crate::files::create_private_dir(folder)?;
    // Lock the folder, because two commands may open a new workspace at the same time.
    let turn = std::fs::File::open(folder)?;
    turn.lock()?;
    let mut connection = connect(path)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    Migrations::from_iter(migrations.iter().map(|sql| M::up(sql))).to_latest(&mut connection)?;
    Ok(connection)
}

pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    configure(open(path)?)
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    static NO_STATISTICS: Once = Once::new();
    // Turn off SQLite's memory statistics, which take a process-wide lock at each allocation.
    // SAFETY: this option takes one integer, and the call does nothing if SQLite is in use already.
    NO_STATISTICS.call_once(|| _ = unsafe { ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) });
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

fn configure(connection: Connection) -> rusqlite::Result<Connection> {
    connection.set_prepared_statement_cache_capacity(128);
    // Without this, SQLite recompiles a cached statement for each bound value, in case a partial index fits it.
    connection.set_db_config(SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
         PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;",
    )?;
    Ok(connection)
}
