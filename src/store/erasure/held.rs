//! Collects the data held on a person, for their export.

use rusqlite::Connection;
use serde_json::Value;

use super::Traces;
use crate::store::history::{RECORD, record};
use crate::store::sql::{self, Json, Sql};
use crate::store::{History, Hub, IdentityId, Record, Result};

/// The name and query of each section. A query returns one JSON object per row, and can use the tables `theirs` (the
/// person's contacts), `their_messages` (sent by them, or by a form for them) and `person` (their id).
const SECTIONS: &[(&str, &str)] = &[
    (
        "queued",
        "SELECT json_object('id', id, 'persona', jobs.persona, 'state', state, 'message', envelope -> 'message')
         FROM jobs JOIN job_contents USING (id) WHERE id IN their_messages",
    ),
    (
        "drafts",
        "SELECT json_object('id', drafts.id, 'message', message, 'state', state, 'proposal', json(proposal))
         FROM drafts JOIN messages ON messages.id = message WHERE coalesce(answers, message) IN their_messages",
    ),
    (
        "unsentMail",
        "SELECT json_object('id', id, 'persona', persona, 'subject', content ->> 'subject', 'text', content ->> 'text',
                            'html', content ->> 'html')
         FROM agent_drafts WHERE mentions(content -> 'to') OR mentions(content -> 'cc') OR mentions(content -> 'bcc')",
    ),
    (
        "handOffs",
        "SELECT json_object('message', message, 'colleague', colleague)
         FROM handed_messages WHERE message IN their_messages",
    ),
    (
        "followUps",
        "SELECT json_object('message', message, 'dueAt', strftime('%FT%TZ', due_at / 1000, 'unixepoch'), 'note', note)
         FROM follow_ups WHERE message IN their_messages",
    ),
    (
        "errands",
        "SELECT json_object('state', state, 'for', terms ->> 'principal', 'with', terms -> 'outsiders', 'brief', terms ->> 'brief')
         FROM errands WHERE terms ->> 'principal' IN theirs
            OR thread NOT NULL AND state != 'proposed' AND EXISTS (SELECT 1 FROM json_each(terms, '$.outsiders') WHERE value IN theirs)",
    ),
    (
        "invitations",
        "SELECT json_remove(content, '$.answers', '$.errand') FROM invitations
         WHERE EXISTS (SELECT 1 FROM json_each(content, '$.attendees') WHERE 'email:' || lower(value) IN theirs)",
    ),
    ("gaps", "SELECT json_object('message', message, 'question', question) FROM gaps WHERE message IN their_messages"),
    (
        "runs",
        "SELECT json_object('message', message, 'model', model, 'inputTokens', input_tokens, 'outputTokens', output_tokens)
         FROM runs WHERE message IN their_messages",
    ),
    (
        "deliveries",
        "SELECT json_object('id', parcel, 'recipient', recipient, 'state', state, 'detail', detail)
         FROM deliveries WHERE lower(recipient) IN theirs",
    ),
    (
        "spamRulings",
        "SELECT json_object('contact', contact, 'proven', proven, 'isSpam', is_spam) FROM spam_rulings WHERE contact IN theirs",
    ),
    ("bounces", "SELECT json_object('contact', contact, 'detail', detail) FROM suppressions WHERE contact IN theirs"),
    (
        "budgets",
        "SELECT json_object('budget', budget, 'used', sum(amount)) FROM budget_charges WHERE mentions(budget) GROUP BY budget",
    ),
    (
        "conflicts",
        "SELECT json_object('kind', kind, 'state', state) FROM identity_conflicts WHERE identity IN person OR other IN person",
    ),
];

impl Hub {
    pub async fn held_on(&self, id: IdentityId, traces: &Traces) -> Result<Vec<(&'static str, Vec<Value>)>> {
        let traces = traces.clone();
        let read = move |db: &Connection| {
            traces.teach(db)?;
            let section = |(name, query): &(&'static str, &str)| {
                let sql = format!(
                    "WITH theirs AS (SELECT value FROM json_each(?1)), person AS (SELECT ?2), their_messages AS (
                         SELECT id FROM messages WHERE speaker IN theirs
                         UNION SELECT message FROM carried_messages WHERE carried_messages.person IN theirs) {query}"
                );
                Ok((*name, db.rows(&sql, (Json(&traces.contacts), id), |row| sql::json(row, 0))?))
            };
            SECTIONS.iter().map(section).collect()
        };
        self.db.read(read).await
    }
}

impl History {
    /// Returns the messages that the person was party to, each with the tool calls and results of its run.
    pub async fn held_on(&self, traces: &Traces) -> Result<Vec<(Record, Vec<Value>)>> {
        let sql = format!(
            "SELECT {RECORD}, (
                 SELECT json_group_array(json_object('kind', kind, 'tool', tool, 'payload', payload) ORDER BY step)
                 FROM thread_tool_events WHERE message = messages.id)
             FROM messages WHERE seq IN (
                 SELECT message FROM message_parties WHERE contact IN (SELECT value FROM json_each(?))) ORDER BY seq"
        );
        let contacts = Json(traces.contacts.clone());
        let read = |row: &rusqlite::Row| Ok((record(row)?, sql::json(row, row.as_ref().column_count() - 1)?));
        self.db.read(move |db| db.rows(&sql, [contacts], read)).await
    }
}
