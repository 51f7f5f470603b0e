//! The meetings that personas have invited people to.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use postal::address::Address;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::sql::{self, Json, Sql};
use super::{Hub, Parcel, Result, now, outbox};
use crate::envelope::Contact;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Invitation {
    pub uid: String,
    pub persona: String,
    /// The person for whom the meeting was arranged. They are told of the attendees' answers.
    pub host: Contact,
    pub errand: Option<String>,
    /// The persona's address. Calendars accept changes only from the address that sent the invitation.
    pub organizer: Address,
    pub attendees: Vec<Address>,
    /// The answers, keyed by the attendee's address in lower case.
    pub answers: BTreeMap<String, String>,
    /// Increases with each change, so that calendars keep the latest version.
    pub sequence: u32,
    pub title: String,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub location: String,
    pub notes: String,
    pub is_cancelled: bool,
}

impl Hub {
    /// Returns the persona's meetings that have not ended yet, soonest first.
    pub(crate) async fn invitations(&self, persona: &str) -> Result<Vec<Invitation>> {
        let sql = "SELECT content FROM invitations WHERE persona = ? AND ends_at > ? ORDER BY ends_at";
        self.db.look_up(|db| db.rows(sql, params![persona, now()], |row| sql::json(row, 0))).await
    }

    /// Saves the invitation and queues `mail`, unless that mail is already in the outbox. `job` is the causing message.
    pub(crate) async fn save_invitation(&self, job: &str, invitation: Invitation, mail: Option<Parcel>) -> Result<()> {
        let job = job.to_owned();
        let save = move |db: &Connection| {
            if mail.as_ref().map_or(Ok(false), |mail| outbox::has(db, &mail.id))? {
                return Ok(());
            }
            let sql = "INSERT INTO invitations VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET ends_at = ?4, content = ?5";
            let Invitation { uid, persona, end, .. } = &invitation;
            db.run(sql, params![uid, job, persona, end.timestamp_millis(), Json(&invitation)])?;
            mail.iter().try_for_each(|mail| outbox::enqueue_for(db, mail, Some(&job)))
        };
        self.db.write(save).await?;
        self.new_parcels.notify_one();
        Ok(())
    }

    pub(crate) async fn has_parcel(&self, id: &str) -> Result<bool> {
        self.db.look_up(|db| outbox::has(db, id)).await
    }
}
