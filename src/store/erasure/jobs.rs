//! Withdraws unfinished jobs, so that no run can write an erased person's data back.

use rusqlite::{Connection, Row};

use super::Traces;
use crate::envelope::{Handling, Route};
use crate::store::sql::{self, Sql};
use crate::store::{Hub, Result, jobs, work};
use crate::work::Work;

pub struct Withdrawn {
    pub id: String,
    pub persona: String,
}

struct Unfinished {
    id: String,
    work: Work,
    is_answered: bool,
    has_called_tools: bool,
}

impl Hub {
    /// Removes every job that mentions the person. Another sender's message is redacted and queued again under a new
    /// id, which no current run can commit to.
    pub async fn withdraw_jobs(&self, traces: &Traces) -> Result<Vec<Withdrawn>> {
        let traces = traces.clone();
        let sql = "SELECT id, envelope, outcome IS NOT NULL, EXISTS (SELECT 1 FROM journal WHERE job = id)
                   FROM jobs JOIN job_contents USING (id) WHERE mentions(envelope) OR mentions(outcome)
                   OR EXISTS (SELECT 1 FROM journal WHERE job = id AND mentions(entry)) ORDER BY seq";
        let read = |row: &Row| {
            let (id, work) = (row.get(0)?, sql::json(row, 1)?);
            Ok(Unfinished { id, work, is_answered: row.get(2)?, has_called_tools: row.get(3)? })
        };
        let withdraw_all = move |db: &Connection| {
            traces.teach(db)?;
            db.run("UPDATE jobs SET detail = NULL WHERE mentions(detail)", [])?;
            db.rows(sql, [], read)?.into_iter().map(|job| withdraw(db, &traces, job)).collect()
        };
        let withdrawn = self.db.write(withdraw_all).await;
        self.new_work.notify_one();
        withdrawn
    }
}

fn withdraw(db: &Connection, traces: &Traces, job: Unfinished) -> rusqlite::Result<Withdrawn> {
    let Unfinished { id, work, is_answered, has_called_tools } = job;
    let withdrawn = Withdrawn { id, persona: work.persona().into() };
    jobs::remove(db, &withdrawn.id)?;
    // A send or a call that mentions the person was made for them, so it is not queued again.
    let Work::Inbound(envelope) = work else { return Ok(withdrawn) };
    let Work::Inbound(mut envelope) = Work::from(envelope) else { return Ok(withdrawn) };
    if traces.wrote(&envelope.message) {
        return Ok(withdrawn);
    }
    traces.redact(&mut envelope.message);
    for file in &mut envelope.message.attachments {
        file.note = Some("cannot be opened: it was erased".into());
    }
    envelope.may_write_to.retain(|contact| !traces.contacts.contains(contact));
    envelope.also.retain(|route| !traces.contacts.contains(&route.to));
    if matches!(&envelope.route, Some(Route::Chat(route)) if traces.contacts.contains(&route.to)) {
        envelope.route = envelope.also.pop().map(Route::Chat);
    }
    if let Some(Route::Mail(route)) = &mut envelope.route {
        route.leave_out(&traces.contacts);
        (route.subject, route.references) = (traces.blank_out(&route.subject), Vec::new());
    }
    if is_answered {
        envelope.handling = Handling::Keep("its reply was erased".into());
    } else if envelope.route.is_some() && envelope.reply_recipients().is_empty() {
        envelope.handling = Handling::Keep("there is nobody to reply to".into());
    } else if has_called_tools {
        envelope.handling = Handling::Hold("an erasure ended its run, and a new one may repeat its tool calls".into());
    }
    work::requeue_anew(db, &withdrawn.id.as_str().into(), &envelope)?;
    Ok(withdrawn)
}
