//! Erases a person from one persona's history.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::{Connection, params};

use super::Traces;
use crate::envelope::Contact;
use crate::store::history::{FILED, filed};
use crate::store::memory::Wording;
use crate::store::sql::{self, Json, Sql};
use crate::store::{Direction, Filed, History, Record, Result};

/// The changes to make to one history. They are planned before any deletion, because the rows show what else to erase.
#[derive(Clone, Default)]
pub struct Plan {
    /// The person's messages, and the persona's messages that went to them or may repeat their words.
    pub erased: Vec<Record>,
    /// Other people's messages, in their redacted form.
    pub redacted: Vec<Record>,
    /// The attachment files to delete from the redacted messages.
    pub files: Vec<String>,
    /// Messages whose tool calls or results contain the person's address or words.
    pub(crate) runs: Vec<String>,
    /// Threads with messages that are kept but contain part of the person's name, which others may share.
    pub(crate) naming: BTreeSet<String>,
}

impl History {
    /// Prevents anything more from being filed for this job.
    pub async fn bar(&self, job: String) -> Result<()> {
        self.db.write(move |db| db.run("INSERT OR IGNORE INTO withdrawn_jobs VALUES (?)", [job]).map(drop)).await
    }

    pub async fn plan_erasure(&self, traces: &Traces, admins: &[Contact]) -> Result<Plan> {
        self.plan_erasure_across(traces, admins, HashMap::new()).await
    }

    /// Plans the erasure. `parents` maps each branched thread to its parent, since a reply in one may repeat the other.
    pub(crate) async fn plan_erasure_across(
        &self,
        traces: &Traces,
        admins: &[Contact],
        parents: HashMap<String, String>,
    ) -> Result<Plan> {
        let (traces, admins) = (traces.clone(), admins.iter().cloned().collect());
        self.db.read(move |db| plan(db, &traces, &admins, &parents)).await
    }

    pub async fn erase(&self, traces: &Traces, plan: Plan) -> Result<()> {
        let traces = traces.clone();
        self.db.write(move |db| erase(db, &traces, &plan)).await
    }

    /// Returns the ids of the thread's messages whose replies have been erased.
    pub(crate) async fn with_erased_replies(&self, thread: &str) -> Result<HashSet<String>> {
        let (sql, thread) = ("SELECT id FROM messages WHERE thread = ? AND reply_erased", thread.to_owned());
        Ok(self.db.read(move |db| db.rows(sql, [thread], |row| row.get(0))).await?.into_iter().collect())
    }

    /// Rewrites the database file, so that no deleted data is left in it or in its WAL.
    pub async fn rebuild(&self) -> Result<()> {
        crate::store::scrubbing::rebuild(&self.db).await
    }
}

fn plan(
    db: &Connection,
    traces: &Traces,
    admins: &HashSet<Contact>,
    parents: &HashMap<String, String>,
) -> rusqlite::Result<Plan> {
    traces.teach(db)?;
    let runs = runs_showing(db, traces)?;
    let withdrawn: HashSet<String> =
        db.rows("SELECT id FROM withdrawn_jobs", [], |row| row.get(0))?.into_iter().collect();
    let tainted: HashSet<_> = runs.iter().chain(&withdrawn).cloned().collect();
    let mut plan = Plan { runs, ..Plan::default() };
    // For each root thread with its branches: who has read what the person wrote there.
    let mut readers = HashMap::<String, HashSet<Contact>>::new();
    // For each thread whose runs have read the person's data: their words that nobody else has written there.
    let mut unsaid = HashMap::<String, Wording>::new();
    let mut statement = db.prepare(&format!("SELECT {FILED}, mentions(content) FROM messages ORDER BY seq"))?;
    for row in statement.query_map([], |row| Ok((filed(row)?, row.get::<_, bool>("mentions(content)")?)))? {
        let (Filed { mut record, relation }, mentioned) = row?;
        // A parent is always older than its branch, so there is no cycle.
        let root = std::iter::successors(Some(&record.thread), |thread| parents.get(*thread))
            .last()
            .cloned()
            .unwrap_or_default();
        let message = &record.message;
        let before_admin = message.parties.iter().any(|party| admins.contains(party));
        let may_repeat_them = readers
            .get(&root)
            .is_some_and(|readers| before_admin || message.parties.iter().any(|party| readers.contains(party)));
        let mut repeats_hearsay = false;
        if let Some(words) = traces.heard_in(&record.thread) {
            let words = unsaid.entry(record.thread.clone()).or_insert_with(|| words.clone());
            match record.direction {
                Direction::Outbound => repeats_hearsay = relation.job.is_some() && words.is_in(&message.text),
                _ => *words = words.without(&Wording::of(message.own_words())),
            }
        }
        if traces.wrote(message) || repeats_hearsay {
            readers.entry(root).or_default().extend(message.parties.iter().cloned());
            plan.erased.push(record);
        } else if record.direction == Direction::Outbound {
            // An admin may have been told anything about the person, in any thread.
            let is_about_them = mentioned || before_admin && traces.name_is_in(&message.text);
            let is_tainted = relation.answers.is_some() && relation.job.is_some_and(|job| tainted.contains(&*job));
            if is_about_them || may_repeat_them || is_tainted {
                plan.erased.push(record);
            } else if traces.may_be_named_in(&message.text) {
                plan.naming.insert(record.thread);
            }
        } else if withdrawn.contains(&record.id) {
            plan.erased.push(record);
        } else if mentioned || may_repeat_them {
            plan.files.extend(traces.redact(&mut record.message).into_iter().filter_map(|file| file.file));
            plan.naming.extend(traces.may_be_named_in(&record.message.text).then(|| record.thread.clone()));
            plan.redacted.push(record);
        } else if traces.may_be_named_in(&message.text) {
            plan.naming.insert(record.thread);
        }
    }
    Ok(plan)
}

/// Returns the messages whose tool calls or results hold the person's address, or their words from memory or a search.
fn runs_showing(db: &Connection, traces: &Traces) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT message, thread, mentions(payload),
                   iif(tool IN ('recall', 'search_email', 'remember'), coalesce(payload ->> 'text', ''), '')
               FROM thread_tool_events";
    let showing = |row: &rusqlite::Row| {
        let (message, thread, mentioned, text): (String, String, bool, String) = row.try_into()?;
        Ok((mentioned || traces.heard_in(&thread).is_some_and(|words| words.is_in(&text))).then_some(message))
    };
    let mut runs: Vec<_> = db.rows(sql, [], showing)?.into_iter().flatten().collect();
    runs.dedup();
    Ok(runs)
}

fn erase(db: &Connection, traces: &Traces, plan: &Plan) -> rusqlite::Result<()> {
    traces.teach(db)?;
    for Record { id, .. } in &plan.erased {
        db.run("UPDATE messages SET reply_erased = 1 WHERE id = (SELECT answers FROM messages WHERE id = ?)", [id])?;
        db.run("DELETE FROM messages WHERE id = ?", [id])?;
    }
    for Record { id, message, .. } in &plan.redacted {
        db.run("UPDATE messages SET content = ? WHERE id = ?", params![Json(message), id])?;
    }
    if !plan.redacted.is_empty() {
        // The next search rebuilds the index.
        db.run("DELETE FROM mail_index", [])?;
    }
    for id in plan.runs.iter().chain(plan.redacted.iter().map(|record| &record.id)) {
        db.run("DELETE FROM thread_tool_events WHERE message = ?", [id])?;
    }
    db.run("DELETE FROM message_parties WHERE contact IN (SELECT value FROM json_each(?))", [Json(&traces.contacts)])?;
    db.run("UPDATE messages SET set_aside = 'set aside' WHERE mentions(set_aside)", [])?;
    db.run("DELETE FROM mail_labels WHERE mentions(label)", [])?;
    db.run("UPDATE responsibility_runs SET detail = NULL WHERE mentions(detail)", [])?;
    let threads: BTreeSet<_> = plan.erased.iter().chain(&plan.redacted).map(|record| &record.thread).collect();
    threads.into_iter().try_for_each(|thread| mend_thread(db, traces, thread))
}

fn mend_thread(db: &Connection, traces: &Traces, thread: &str) -> rusqlite::Result<()> {
    let sql = "SELECT content ->> 'subject', participants FROM messages JOIN threads ON threads.id = thread
               WHERE thread = ? ORDER BY seq DESC LIMIT 1";
    let read = |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?, sql::json::<Vec<Contact>>(row, 1)?));
    let Some((subject, mut participants)) = db.rows(sql, [thread], read)?.pop() else {
        return db.run("DELETE FROM threads WHERE id = ?", [thread]).map(drop);
    };
    participants.retain(|contact| !traces.contacts.contains(contact));
    db.run(
        "UPDATE threads SET subject = ?, participants = ?, writers = coalesce((
             SELECT group_concat(name, char(10)) FROM (
                 SELECT DISTINCT content ->> '$.speaker.name' AS name FROM messages
                 WHERE thread = threads.id AND direction = 'inbound')), '')
         WHERE id = ?",
        params![subject, Json(participants), thread],
    )
    .map(drop)
}
