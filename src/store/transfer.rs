//! Copies one persona's data between hubs. An export copies into an empty hub, and an import copies out of that hub.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use super::sql::{self, Json, Sql};
use super::{HUB_MIGRATIONS, Result, Role};

/// Columns, each with the SQL for its new value.
type Changes = &'static [(&'static str, &'static str)];

/// Each entry is a table, a condition for the rows to copy, and the columns that change on the way. Numeric ids are
/// shifted above all of the target's ids. The table `shift` holds the offset for each table.
const TABLES: &[(&str, &str, Changes)] = &[
    (
        "originals",
        "id IN (SELECT original FROM source.messages WHERE persona IN persona
                UNION SELECT original FROM source.outbox WHERE persona IN persona)",
        &[("id", "id + (SELECT originals FROM shift)")],
    ),
    ("messages", "persona IN persona", &[("original", "original + (SELECT originals FROM shift)")]),
    ("outbox", "persona IN persona", &[("original", "original + (SELECT originals FROM shift)")]),
    ("jobs", "persona IN persona", &[("seq", "seq + (SELECT jobs FROM shift)")]),
    ("job_contents", "id IN moved", &[]),
    ("journal", "job IN moved", &[]),
    ("deliveries", "parcel IN moved", &[]),
    ("given_ids", "parcel IN moved", &[]),
    ("sent_copies", "parcel IN moved", &[]),
    ("thread_ids", "persona IN persona", &[]),
    ("cited_ids", "persona IN persona", &[]),
    ("thread_members", "thread IN threads", &[]),
    ("thread_branches", "thread IN threads", &[]),
    ("desk", "persona IN persona", &[("assignee", "NULL")]),
    ("persona_activity", "persona IN persona", &[]),
    ("team_notes", "thread IN threads", &[("id", "NULL")]),
    ("outcomes", "thread IN threads", &[]),
    ("runs", "message IN moved", &[]),
    (
        "run_traces",
        "message IN moved",
        &[(
            "trace",
            "json_set(trace, '$.memories', json((
                 SELECT json_group_array(value + (SELECT memories FROM shift)) FROM json_each(trace, '$.memories'))))",
        )],
    ),
    (
        "prompt_layers",
        "digest IN (SELECT atom FROM source.run_traces, json_tree(trace) WHERE message IN moved AND key = 'shared')",
        &[],
    ),
    ("run_sources", "message IN moved", &[("source", SHIFTED_SOURCE)]),
    ("drafts", "message IN moved", &[]),
    ("mailbox_drafts", "draft IN (SELECT id FROM source.drafts WHERE message IN moved)", &[]),
    ("hand_offs", "message IN moved", &[]),
    ("handed_messages", "message IN moved", &[]),
    ("follow_ups", "message IN moved", &[]),
    ("carried_messages", "message IN moved", &[]),
    ("spam", "message IN moved", &[]),
    ("errands", "message IN moved", &[]),
    ("errand_questions", "message IN moved", &[]),
    ("invitations", "message IN moved", &[]),
    ("rule_holds", "message IN moved", &[]),
    ("counted_runs", "message IN moved", &[]),
    ("gaps", "message IN moved", &[("id", "NULL")]),
    ("agent_drafts", "persona IN persona", &[]),
    ("agent_draft_files", "draft IN (SELECT id FROM source.agent_drafts WHERE persona IN persona)", &[]),
    ("piece_versions", "persona IN persona", &[("id", "NULL")]),
    ("suppressions", "contact IN contacts", &[]),
    ("spam_rulings", "contact IN contacts AND is_spam AND contact NOT IN (SELECT contact FROM main.spam_rulings)", &[]),
    (
        "cursors",
        "EXISTS (SELECT 1 FROM bridges WHERE instr(copied.key, prefix) = 1)
         AND NOT EXISTS (SELECT 1 FROM main.cursors newer WHERE newer.key = copied.key AND newer.at > copied.at)",
        &[],
    ),
    (
        "memories",
        "id IN remembered",
        &[
            ("id", "id + (SELECT memories FROM shift)"),
            ("superseded_by", "superseded_by + (SELECT memories FROM shift)"),
            // A memory that all personas shared in the source belongs only to this persona in the target.
            ("persona", "(SELECT id FROM persona)"),
            ("owner", "(SELECT new FROM people WHERE old = owner)"),
            ("speaker", "(SELECT new FROM people WHERE old = speaker)"),
            ("subject_entity", "(SELECT new FROM people WHERE old = subject_entity)"),
            ("object_entity", "(SELECT new FROM people WHERE old = object_entity)"),
        ],
    ),
    ("summaries", "persona IN persona", &[("id", "id + (SELECT summaries FROM shift)")]),
    (
        "summary_parties",
        "summary IN (SELECT id FROM source.summaries WHERE persona IN persona)",
        &[("summary", "summary + (SELECT summaries FROM shift)")],
    ),
    ("syntheses", "persona IN persona", &[("id", "id + (SELECT syntheses FROM shift)")]),
    (
        "synthesis_messages",
        "message IN moved",
        &[
            ("synthesis", "synthesis + (SELECT syntheses FROM shift)"),
            ("owner", "(SELECT new FROM people WHERE old = owner)"),
        ],
    ),
    (
        "withdrawals",
        "id IN withdrawn",
        &[
            ("id", "id + (SELECT withdrawals FROM shift)"),
            ("owner", "(SELECT new FROM people WHERE old = owner)"),
            ("correction", "correction + (SELECT memories FROM shift)"),
        ],
    ),
    (
        "withdrawn_sources",
        "withdrawal IN withdrawn",
        &[("withdrawal", "withdrawal + (SELECT withdrawals FROM shift)"), ("source", SHIFTED_SOURCE)],
    ),
];

const SHIFTED_SOURCE: &str =
    "iif(source LIKE 'memory:%', 'memory:' || (substr(source, 8) + (SELECT memories FROM shift)), source)";

/// Selects what to copy, into the temporary tables that [`TABLES`] refers to.
const SELECT: &str = include_str!("transfer/select.sql");
/// Finds or makes an identity for each person, and fills `people` with their old and new ids.
const PEOPLE: &str = include_str!("transfer/people.sql");

/// Copies the memory index. Each term ends in the id of its memory's owner, so that suffix is rewritten.
const INDEX: &str = "INSERT INTO main.memory_index (rowid, terms)
    SELECT new.id, replace(terms, format('_%d ', old.shelf), format('_%d ', new.shelf))
    FROM remembered JOIN source.memories old USING (id) JOIN source.memory_index ON memory_index.rowid = old.id
    JOIN main.memories new ON new.id = old.id + (SELECT memories FROM shift)";

pub(crate) struct Transfer<'a> {
    pub persona: &'a str,
    /// The key prefixes of the cursors for the persona's mailboxes and bots.
    pub cursors: &'a [String],
    /// Set for an import, which copies no roles and records this mark so that it can be repeated.
    pub import: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct Transferred {
    pub messages: u32,
    pub waiting: u32,
    pub memories: u32,
    pub people: u32,
    /// An address of each person who had a role in the source that they lack in the target.
    pub lost_roles: Vec<(String, Role)>,
}

/// Returns the `state` key under which an import records its mark.
pub(crate) fn import_mark(persona: &str) -> String {
    format!("imported {persona}")
}

impl Transfer<'_> {
    /// Copies the persona's data, and creates `target` if it is missing. No gateway may be running on either hub.
    pub fn run(&self, source: &Path, target: &Path) -> Result<Transferred> {
        for hub in [source, target] {
            postal::db::Database::open(hub, HUB_MIGRATIONS)?;
        }
        let mut db = Connection::open(target)?;
        db.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")?;
        db.run("ATTACH ? AS source", [source.to_string_lossy()])?;
        let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        db.run("CREATE TEMP TABLE persona AS SELECT ? AS id", [self.persona])?;
        db.run("CREATE TEMP TABLE bridges AS SELECT value AS prefix FROM json_each(?)", [Json(self.cursors)])?;
        db.run("CREATE TEMP TABLE options AS SELECT ? AS keeps_roles", [self.import.is_none()])?;
        db.execute_batch(SELECT)?;
        db.execute_batch(PEOPLE)?;
        TABLES.iter().try_for_each(|(table, rows, changes)| copy(&db, table, rows, changes))?;
        db.run(INDEX, [])?;
        if let Some(mark) = self.import {
            db.run("INSERT OR REPLACE INTO main.state VALUES (?, ?)", (import_mark(self.persona), Json(mark)))?;
        }
        let transferred = count(&db)?;
        db.commit()?;
        Ok(transferred)
    }
}

fn copy(db: &Connection, table: &str, rows: &str, changes: Changes) -> rusqlite::Result<()> {
    let columns: Vec<String> = db.rows("SELECT name FROM pragma_table_info(?, 'main')", [table], |row| row.get(0))?;
    let value =
        |column: &String| changes.iter().find(|(name, _)| name == column).map_or(column.clone(), |it| it.1.into());
    let (names, values) = (columns.join(", "), columns.iter().map(value).collect::<Vec<_>>().join(", "));
    // Triggers have already created some of these rows. Replace them, since the source's rows are more complete.
    let sql = format!(
        "INSERT OR REPLACE INTO main.{table} ({names}) SELECT {values} FROM source.{table} copied WHERE {rows}"
    );
    db.execute(&sql, []).map(drop)
}

fn count(db: &Connection) -> rusqlite::Result<Transferred> {
    let count = |rows: &str| db.value(&format!("SELECT count(*) FROM {rows}"), []).map(Option::unwrap_or_default);
    let lost_roles = "SELECT min(contact), was.role FROM people JOIN source.identities was ON was.id = old
        JOIN main.identities now ON now.id = new JOIN portable_channels ON identity = old
        WHERE was.role != now.role AND was.role NOT IN ('unknown', 'stranger') GROUP BY old";
    Ok(Transferred {
        messages: count("source.messages WHERE persona IN persona")?,
        waiting: count("source.jobs WHERE persona IN persona")?
            + count("source.outbox WHERE persona IN persona AND state != 'settled'")?
            + count("source.drafts WHERE message IN moved AND state = 'pending'")?,
        memories: count("remembered")?,
        people: count("people WHERE old IN (SELECT identity FROM portable_channels)")?,
        lost_roles: db.rows(lost_roles, [], |row| Ok((row.get(0)?, sql::name(row, 1)?)))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These tables belong to the gateway and not to a persona, or are copied by `people.sql`.
    const OTHERS: &str = "activity agent_sends api_tokens audit budget_charges console_keys erasures hook_calls \
        hook_subscriptions identities identity_channels identity_conflicts identity_links inbox_keys learned_entities \
        members notices relay_copies state webhook_personas webhooks";

    #[test]
    fn a_new_table_has_to_be_listed_as_moving_or_as_staying() {
        let folder = tempfile::tempdir().unwrap();
        let [source, target] = ["source.db", "target.db"].map(|name| folder.path().join(name));
        Transfer { persona: "p", cursors: &[], import: None }.run(&source, &target).unwrap();
        let sql = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite_%'";
        let mut tables: Vec<String> = Connection::open(target).unwrap().rows(sql, [], |row| row.get(0)).unwrap();
        tables.retain(|name| !OTHERS.split_whitespace().chain(TABLES.iter().map(|it| it.0)).any(|it| it == name));
        assert_eq!(tables, [""; 0]);
    }
}
