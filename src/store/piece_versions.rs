//! Earlier versions of the texts that the console edits, so that neither a save nor a file change loses what was typed.

use chrono::{DateTime, Utc};
use rusqlite::{Connection, Row, params};

use super::sql::{self, Sql};
use super::{Hub, Result, now};

const KEPT: u32 = 20;
/// Saves within this many milliseconds that only add text are merged into one version.
const ONE_SITTING: i64 = 5 * 60_000;

pub(crate) struct PieceVersion {
    pub id: i64,
    /// True if the text was typed in the console, and false if it was read from the file.
    pub typed: bool,
    pub at: DateTime<Utc>,
    pub text: String,
}

impl Hub {
    pub(crate) async fn keep_version(&self, persona: &str, piece: &str, text: String, typed: bool) -> Result<()> {
        let (persona, piece) = (persona.to_owned(), piece.to_owned());
        let keep = move |db: &Connection| {
            let latest = select(db, &persona, &piece, 1)?.pop();
            if text.trim().is_empty() || latest.as_ref().is_some_and(|latest| latest.text == text) {
                return Ok(());
            }
            let is_continued = |latest: &PieceVersion| {
                typed
                    && latest.typed
                    && now() - latest.at.timestamp_millis() < ONE_SITTING
                    && only_adds(&latest.text, &text)
            };
            db.run("DELETE FROM piece_versions WHERE id = ?", [latest.filter(is_continued).map(|latest| latest.id)])?;
            db.run(
                "INSERT INTO piece_versions VALUES (NULL, ?, ?, ?, ?, ?)",
                params![persona, piece, typed, now(), text],
            )?;
            let oldest = "DELETE FROM piece_versions WHERE id IN (
                SELECT id FROM piece_versions WHERE persona = ? AND piece = ? ORDER BY id DESC LIMIT -1 OFFSET ?)";
            db.run(oldest, params![persona, piece, KEPT]).map(drop)
        };
        self.db.write(keep).await
    }

    /// Deletes the versions of the saved tests that were made from these threads.
    pub(crate) async fn drop_versions_of_tests(&self, threads: Vec<String>) -> Result<()> {
        let sql = "DELETE FROM piece_versions WHERE piece LIKE 'tests/%' AND EXISTS (SELECT 1 FROM json_each(?) WHERE instr(text, value))";
        self.db.write(move |db| db.run(sql, [super::sql::Json(threads)]).map(drop)).await
    }

    pub(crate) async fn drop_versions(&self, persona: &str) -> Result<()> {
        let (sql, persona) = ("DELETE FROM piece_versions WHERE persona = ?", persona.to_owned());
        self.db.write(move |db| db.run(sql, [persona]).map(drop)).await
    }

    /// Returns the piece's versions, newest first.
    pub(crate) async fn versions_of(&self, persona: &str, piece: &str) -> Result<Vec<PieceVersion>> {
        let (persona, piece) = (persona.to_owned(), piece.to_owned());
        self.db.read(move |db| select(db, &persona, &piece, KEPT)).await
    }
}

fn select(db: &Connection, persona: &str, piece: &str, limit: u32) -> rusqlite::Result<Vec<PieceVersion>> {
    let sql = "SELECT id, typed, at, text FROM piece_versions WHERE persona = ? AND piece = ? ORDER BY id DESC LIMIT ?";
    let version =
        |row: &Row| Ok(PieceVersion { id: row.get(0)?, typed: row.get(1)?, at: sql::time(row, 2)?, text: row.get(3)? });
    db.rows(sql, params![persona, piece, limit], version)
}

/// Returns whether `new` is `old` with text inserted at one place.
fn only_adds(old: &str, new: &str) -> bool {
    let same = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    new.as_bytes()[same..].ends_with(&old.as_bytes()[same..])
}
