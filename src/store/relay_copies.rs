//! The copies that a relay keeps of this gateway's mail, and the replies that a restored gateway learns of from them.

use rusqlite::{Connection, params};

use super::drafts::{self, DraftState, Proposal};
use super::messages::thread_of;
use super::sql::{Json, Name, Sql};
use super::{Hub, Parcel, Result, Ruling, desk, jobs, now, outbox};
use crate::ids::MessageId;

/// The place of a reply that the lost gateway sent before this one was restored.
pub(crate) struct Answered {
    pub thread: String,
    /// The message that the reply answers, if that message still waits for its run here.
    pub waiting: Option<MessageId>,
}

impl Hub {
    /// Records that the relay holds a copy that belongs to the message or parcel `of`.
    pub(crate) async fn note_relay_copy(&self, copy: String, of: Option<String>) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO relay_copies VALUES (?1, coalesce(
                       (SELECT original FROM messages WHERE id = ?2), (SELECT original FROM outbox WHERE id = ?2)), ?3)";
        self.db.write(move |db| db.run(sql, params![copy, of, now()]).map(drop)).await
    }

    pub(crate) async fn knows_relay_copy(&self, copy: &str) -> Result<bool> {
        Ok(self.db.look_up(|db| db.value::<bool>("SELECT 1 FROM relay_copies WHERE id = ?", [copy])).await?.is_some())
    }

    /// Returns the relay's copies of mail that has been erased or deleted here.
    pub(crate) async fn orphaned_copies(&self, limit: u32) -> Result<Vec<String>> {
        let sql = "SELECT id FROM relay_copies WHERE original IS NULL LIMIT ?";
        self.db.look_up(|db| db.rows(sql, [limit], |row| row.get(0))).await
    }

    /// Deletes the records of `copies`, and all records from before the time `expired`.
    pub(crate) async fn drop_copy_notes(&self, copies: Vec<String>, expired: i64) -> Result<()> {
        let sql = "DELETE FROM relay_copies WHERE id IN (SELECT value FROM json_each(?)) OR at < ?";
        self.db.write(move |db| db.run(sql, params![Json(copies), expired]).map(drop)).await
    }

    /// Returns when the latest stored message was received.
    pub(crate) async fn last_received_at(&self) -> Result<Option<i64>> {
        self.db.look_up(|db| db.value("SELECT received_at FROM messages ORDER BY id DESC LIMIT 1", [])).await
    }

    /// Finds where a reply recovered from the relay belongs. Returns `None` if it answers no stored message, or if this
    /// store already has the reply or is about to send it under the same id.
    pub(crate) async fn place_sent_reply(&self, parcel: &Parcel, in_reply_to: &str) -> Result<Option<Answered>> {
        let (id, persona, cited) = (parcel.id.clone(), parcel.persona.clone(), in_reply_to.to_owned());
        let recipients = Json(parcel.recipients.clone());
        let place = move |db: &Connection| {
            let is_a_send = "SELECT 1 FROM job_contents WHERE id = ? AND envelope -> '$.outbound' IS NOT NULL";
            if outbox::has(db, &id)? || db.value::<bool>(is_a_send, [MessageId::that_named(&id)])?.is_some() {
                return Ok(None);
            }
            // The recipient must match too, since a stranger can give a mail the id of somebody else's.
            let sql = "SELECT thread, id FROM jobs JOIN job_contents USING (id)
                       WHERE persona = ? AND outcome IS NULL AND envelope ->> '$.message.external_id' = ?
                       AND EXISTS (SELECT 1 FROM json_each(envelope, '$.route.mail.to') reader, json_each(?) recipient
                                   WHERE lower(recipient.value) = lower('email:' || (reader.value ->> 'address')))
                       ORDER BY seq LIMIT 1";
            let read = |row: &rusqlite::Row| Ok(Answered { thread: row.get(0)?, waiting: row.get(1)? });
            match db.rows(sql, params![persona, cited, recipients], read)?.pop() {
                None => Ok(thread_of(db, &persona, &cited)?.map(|thread| Answered { thread, waiting: None })),
                found => Ok(found),
            }
        };
        self.db.read(place).await
    }

    /// Queues the reply again under its own id, which the relay recognises, and cancels any job or draft that would
    /// answer twice.
    pub(crate) async fn adopt_sent_reply(
        &self,
        parcel: Parcel,
        in_reply_to: String,
        text: String,
        answered: Answered,
    ) -> Result<()> {
        let adopt = move |db: &Connection| {
            let Answered { thread, waiting } = answered;
            // A conversation is answered in order, so the lost gateway has dealt with the earlier messages too.
            let sql = "SELECT earlier.id FROM jobs this JOIN jobs earlier USING (thread, conversation)
                       WHERE this.id = ? AND earlier.seq <= this.seq
                       AND (earlier.id = this.id OR earlier.needs_model AND earlier.state IN ('behind', 'ready', 'running', 'waiting'))";
            for job in db.rows(sql, [&waiting], |row| row.get::<_, String>(0))? {
                db.run(
                    "UPDATE jobs SET ruling = ?, state = 'behind' WHERE id = ?",
                    params![Name(Ruling::Answered), job],
                )?;
                jobs::finish_without_model(db, &job)?;
            }
            let filter = "thread = ? AND state IN ('pending', 'stale') AND envelope ->> '$.message.external_id' = ?";
            for draft in drafts::select(db, filter, [&thread, &in_reply_to])? {
                // A draft that this reply was made from had been approved, and must not be offered again.
                let was_sent = matches!(&draft.proposal, Proposal::Reply(said) if begins_alike(&text, &said.text));
                let state = if was_sent { DraftState::Approved } else { DraftState::Stale };
                db.run("UPDATE drafts SET state = ? WHERE id = ?", params![Name(state), draft.id])?;
            }
            desk::answered(db, &thread)?;
            outbox::enqueue_for(db, &Parcel { thread: Some(thread), ..parcel }, waiting.as_deref())
        };
        self.db.write(adopt).await
    }
}

/// Compares letters and digits alone, since a reply is rendered from its draft's Markdown and gets a signature.
fn begins_alike(reply: &str, draft: &str) -> bool {
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    !letters(draft).is_empty() && letters(reply).starts_with(&letters(draft))
}
