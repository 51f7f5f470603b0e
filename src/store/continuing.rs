//! Continues a run whose tool calls were held, in a new job, once a person has decided about all of the calls.

use rusqlite::{Connection, params};

use super::messages::place_of;
use super::sql::Sql;
use super::{Hub, Result, hand_offs, work};
use crate::envelope::Envelope;
use crate::ids::MessageId;

const DECIDED: &str = "(The sender has written nothing new. A person has decided about your calls that waited, and \
    their results stand above. Go on from there, and write the reply that is still owed.)";

/// A subquery for the ids of message `?1` and of the jobs that followed from it.
const RUNS: &str = "(SELECT ?1 UNION ALL SELECT id FROM messages WHERE answers = ?1)";

impl Hub {
    /// Returns whether a run for the message is unfinished. Such a run will still file its calls as held when it ends.
    pub(crate) async fn is_running_for(&self, message: &MessageId) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM jobs WHERE id IN {RUNS} AND needs_model AND state IN ('ready', 'running', 'waiting')"
        );
        Ok(self.db.look_up(|db| db.value::<bool>(&sql, [message])).await?.is_some())
    }

    /// Queues the run that writes the reply, if `job` has carried out the last outstanding decision about `message`.
    pub(crate) async fn continue_run(&self, message: MessageId, job: MessageId, envelope: Envelope) -> Result<()> {
        self.db.write(move |db| continue_run(db, &message, &job, &envelope)).await?;
        self.new_work.notify_one();
        Ok(())
    }

    /// Returns the message and step of each held call that this job's run continues from.
    pub(crate) async fn continued_calls(&self, job: &str) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT proposal ->> '$.call.call.message', proposal ->> '$.call.call.step'
                   FROM messages this JOIN messages run ON run.id = this.answers OR run.answers = this.answers
                   JOIN drafts ON drafts.message = run.id WHERE this.id = ? AND proposal -> '$.call.call.step' NOT NULL";
        self.db.look_up(|db| db.rows(sql, [job], |row| row.try_into())).await
    }
}

fn continue_run(db: &Connection, message: &MessageId, job: &MessageId, envelope: &Envelope) -> rusqlite::Result<()> {
    let Some(place) = place_of(db, message)? else { return Ok(()) };
    // A person who has answered by hand has seen the whole thread, so the persona adds nothing.
    let obstacles = format!(
        "SELECT 1 FROM drafts WHERE message IN {RUNS} AND state IN ('pending', 'stale') AND proposal -> '$.call' NOT NULL
         UNION ALL SELECT 1 FROM jobs JOIN job_contents USING (id) WHERE id IN {RUNS} AND id != ?2
             AND outcome IS NULL AND state NOT IN ('failed', 'quarantined')
         UNION ALL SELECT 1 FROM outbox WHERE job IN {RUNS} AND job != ?1 AND purpose = 'reply'
             AND job NOT IN (SELECT message FROM runs WHERE message IN {RUNS})"
    );
    if hand_offs::colleague_in(db, &place)?.is_some() {
        return Ok(());
    } else if db.value::<bool>(&obstacles, params![message, job])?.is_some() {
        return super::desk::answered(db, &place.thread);
    }
    let decisions = format!(
        "SELECT 'Your call of ' || coalesce(proposal ->> '$.call.call.tool', 'a tool'), state FROM drafts
         WHERE message IN {RUNS} AND proposal -> '$.call' NOT NULL ORDER BY created_at"
    );
    let envelope = envelope.for_follow_up_run(DECIDED, db.rows(&decisions, [message], |row| row.try_into())?);
    work::queue_run(db, &envelope, Some(place), (message, Some(message)), &format!("continue {job}")).map(drop)
}
