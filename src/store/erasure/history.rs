//! One persona's history without the person.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::{Connection, params};

use super::Traces;
use crate::envelope::Contact;
use crate::store::history::{FILED, filed};
use crate::store::sql::{self, Json, Sql};
use crate::store::{Direction, Filed, History, Record, Result};

/// What is to happen to a history. It is made first, since the rows say what else there is to erase.
#[derive(Clone, Default)]
pub struct Plan {
    /// Their messages, and the persona's that were for them or may repeat them.
    pub erased: Vec<Record>,
    /// Others' messages, as they are to be.
    pub redacted: Vec<Record>,
    /// Attachments of the redacted ones that go.
    pub files: Vec<String>,
    /// Messages whose tool calls or results show them.
    runs: Vec<String>,
}

impl History {
    /// From now on, nothing is filed for this job.
    pub async fn bar(&self, job: String) -> Result<()> {
        self.db.write(move |db| db.run("INSERT OR IGNORE INTO withdrawn_jobs VALUES (?)", [job]).map(drop)).await
    }

    pub async fn plan_erasure(&self, traces: &Traces, admins: &[Contact]) -> Result<Plan> {
        self.plan_erasure_across(traces, admins, HashMap::new()).await
    }

    /// `parents` has each thread that branched from another, since a reply in the one may repeat the other.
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

    /// Rewrites the file, so that nothing deleted is left in it or in its log.
    pub async fn rebuild(&self) -> Result<()> {
        self.db.rebuild().await
    }
}

fn plan(
    db: &Connection,
    traces: &Traces,
    admins: &HashSet<Contact>,
    parents: &HashMap<String, String>,
) -> rusqlite::Result<Plan> {
    traces.teach(db)?;
    let runs: Vec<String> =
        db.rows("SELECT DISTINCT message FROM thread_tool_events WHERE mentions(payload)", [], |row| row.get(0))?;
    let withdrawn: HashSet<String> =
        db.rows("SELECT id FROM withdrawn_jobs", [], |row| row.get(0))?.into_iter().collect();
    let tainted: HashSet<_> = runs.iter().chain(&withdrawn).cloned().collect();
    let mut plan = Plan { runs, ..Plan::default() };
    // For each thread and its branches, who has read what they wrote there.
    let mut readers = HashMap::<String, HashSet<Contact>>::new();
    let mut statement = db.prepare(&format!("SELECT {FILED}, mentions(content) FROM messages ORDER BY seq"))?;
    for row in statement.query_map([], |row| Ok((filed(row)?, row.get::<_, bool>("mentions(content)")?)))? {
        let (Filed { mut record, relation }, mentioned) = row?;
        // A parent is older than its branch, so this ends.
        let root = std::iter::successors(Some(&record.thread), |thread| parents.get(*thread))
            .last()
            .cloned()
            .unwrap_or_default();
        let message = &record.message;
        let before_admin = message.parties.iter().any(|party| admins.contains(party));
        let may_repeat_them = readers
            .get(&root)
            .is_some_and(|readers| before_admin || message.parties.iter().any(|party| readers.contains(party)));
        if traces.wrote(message) {
            readers.entry(root).or_default().extend(message.parties.iter().cloned());
            plan.erased.push(record);
        } else if record.direction == Direction::Outbound {
            // An admin may have been told anything about them, in any thread.
            let is_about_them = mentioned || before_admin && traces.name_is_in(&message.text);
            let is_tainted = relation.answers.is_some() && relation.job.is_some_and(|job| tainted.contains(&*job));
            if is_about_them || may_repeat_them || is_tainted {
                plan.erased.push(record);
            }
        } else if withdrawn.contains(&record.id) {
            plan.erased.push(record);
        } else if mentioned || may_repeat_them {
            plan.files.extend(traces.redact(&mut record.message).into_iter().filter_map(|file| file.file));
            plan.redacted.push(record);
        }
    }
    Ok(plan)
}

fn erase(db: &Connection, traces: &Traces, plan: &Plan) -> rusqlite::Result<()> {
    traces.teach(db)?;
    for Record { id, .. } in &plan.erased {
        db.run("DELETE FROM messages WHERE id = ?", [id])?;
    }
    for Record { id, message, .. } in &plan.redacted {
        db.run("UPDATE messages SET content = ? WHERE id = ?", params![Json(message), id])?;
    }
    if !plan.redacted.is_empty() {
        // The next search fills it again.
        db.run("DELETE FROM mail_index", [])?;
    }
    for id in plan.runs.iter().chain(plan.redacted.iter().map(|record| &record.id)) {
        db.run("DELETE FROM thread_tool_events WHERE message = ?", [id])?;
    }
    db.run("DELETE FROM message_parties WHERE contact IN (SELECT value FROM json_each(?))", [Json(&traces.contacts)])?;
    db.run("UPDATE messages SET set_aside = 'set aside' WHERE mentions(set_aside)", [])?;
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
        "UPDATE threads SET subject = ?, participants = ? WHERE id = ?",
        params![subject, Json(participants), thread],
    )
    .map(drop)
}
