//! The ids that smarthosts assign to our mail. If a smarthost replaces our Message-ID, a reply can cite only its id.

use rusqlite::Connection;

use super::sql::Sql;
use super::{Hub, Result};
use crate::envelope::Arrival;

impl Hub {
    pub(crate) async fn record_given_id(&self, parcel: &str, id: Option<String>) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        let (sql, parcel) =
            ("INSERT OR IGNORE INTO given_ids SELECT ?, id FROM outbox WHERE id = ?", parcel.to_owned());
        self.db.write(move |db| db.run(sql, [id, parcel]).map(drop)).await
    }

    pub(crate) async fn given_ids(&self, parcel: &str) -> Result<Vec<String>> {
        self.db.look_up(|db| db.rows("SELECT id FROM given_ids WHERE parcel = ?", [parcel], |row| row.get(0))).await
    }
}

/// Replaces each smarthost id that the arrival cites with our own Message-ID.
pub(super) fn translate(db: &Connection, arrival: &mut Arrival) -> rusqlite::Result<()> {
    let returned = arrival.bounce.iter_mut().flat_map(|bounce| &mut bounce.cited_ids);
    let answered = arrival.envelopes.iter_mut().filter_map(|envelope| envelope.message.in_reply_to.as_mut());
    for cited in arrival.cites.iter_mut().chain(returned).chain(answered) {
        if let Some(ours) = our_id(db, cited)? {
            *cited = ours;
        }
    }
    Ok(())
}

/// Returns our Message-ID for a smarthost's id, or `None` if that id is unknown or was given to several mails.
pub(super) fn our_id(db: &Connection, cited: &str) -> rusqlite::Result<Option<String>> {
    let Some((given, _)) = cited.trim_start_matches('<').split_once('@') else { return Ok(None) };
    let sql = "SELECT external_id FROM given_ids JOIN outbox ON outbox.id = parcel WHERE given_ids.id = ? LIMIT 2";
    let mut found: Vec<String> = db.rows(sql, [given], |row| row.get(0))?;
    Ok(found.pop().filter(|_| found.is_empty()))
}
