//! The journal of a run's steps so far, and the commit that ends the run.

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::memory::{self, Aftermath};
use super::sql::{self, Json, Sql};
use super::{
    Handing, Hub, Parcel, Proposal, Purpose, Record, Result, TokenBudget, Trace, activity, drafts, events, hand_offs,
    jobs, now, outbox, token_use, traces,
};
use crate::checks::Fault;
use crate::ticket::Ticket;

/// What a finished run adds to history besides the message that it answered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub records: Vec<Record>,
    /// The reason, if the message itself is to be kept out of later prompts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_aside: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunReport {
    pub model: String,
    pub model_calls: u32,
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub millis: u32,
}

impl RunReport {
    /// Counts one model call and its tokens.
    pub fn count(&mut self, input_tokens: u32, output_tokens: u32) {
        self.model_calls += 1;
        self.input_tokens = self.input_tokens.saturating_add(input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(output_tokens);
    }
}

/// Everything that is written, in one transaction, when a job ends.
#[derive(Clone, Default)]
pub struct Commit {
    pub outcome: Outcome,
    /// Absent if no model was asked.
    pub report: Option<RunReport>,
    pub trace: Option<Trace>,
    pub token_budgets: Vec<TokenBudget>,
    pub parcels: Vec<Parcel>,
    /// The id, ticket and content of a reply that waits for approval.
    pub draft: Option<(String, Ticket, Proposal)>,
    pub handing: Option<Handing>,
    pub aftermath: Option<Aftermath>,
}

/// The reply to a message, rendered or held as a draft.
#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub parcels: Vec<Parcel>,
    pub records: Vec<Record>,
    pub draft: Option<(String, Ticket, Proposal)>,
    /// The faults for which the checks held the reply as a draft.
    pub faults: Vec<Fault>,
    /// A question that the run could not answer.
    pub gap: Option<String>,
}

impl Commit {
    pub(crate) fn add(&mut self, Answer { parcels, records, draft, .. }: Answer) {
        self.parcels.extend(parcels);
        self.outcome.records.extend(records);
        self.draft = draft.or(self.draft.take());
    }

    fn write(&mut self, db: &Connection, job: &str) -> rusqlite::Result<()> {
        let sql = "UPDATE job_contents SET outcome = ? WHERE id = ? AND outcome IS NULL";
        if db.run(sql, params![Json(&self.outcome), job])? == 0 {
            return Ok(());
        }
        if let Some(report @ RunReport { model, model_calls, input_tokens, output_tokens, millis }) = &self.report {
            db.run(
                "INSERT OR REPLACE INTO runs SELECT id, persona, ?, ?, ?, ?, ?, ? FROM jobs WHERE id = ?",
                params![model, model_calls, input_tokens, output_tokens, millis, now(), job],
            )?;
            token_use::charge(db, &self.token_budgets, input_tokens.saturating_add(*output_tokens))?;
            activity::count_run(db, job, report)?;
            super::outcomes::count_run(db, job, report)?;
            events::run_finished(db, job, &self.outcome, report)?;
        }
        if let Some(trace) = self.trace.take() {
            memory::sources::record_prompt(db, job, &trace)?;
            traces::record(db, job, trace)?;
        }
        if self.parcels.iter().any(|parcel| parcel.purpose == Purpose::Reply) {
            activity::count_reply(db, job)?;
            super::outcomes::count_reply(db, job)?;
        }
        if let Some(aftermath) = &self.aftermath {
            memory::queue(db, job, aftermath, &self.token_budgets)?;
        }
        if let Some((id, ticket, proposal)) = &self.draft {
            drafts::insert(db, id, job, ticket, proposal)?;
        }
        if let Some(handing) = &self.handing {
            hand_offs::record(db, job, handing)?;
        }
        self.parcels.iter().try_for_each(|parcel| outbox::enqueue_for(db, parcel, Some(job)))
    }
}

impl Hub {
    pub async fn journal<T: DeserializeOwned + Send + 'static>(&self, job: &str) -> Result<Vec<T>> {
        let job = job.to_owned();
        let sql = "SELECT entry FROM journal WHERE job = ? ORDER BY step";
        self.db.look_up(move |db| db.rows(sql, [job], |row| sql::json(row, 0))).await
    }

    /// Returns the tools that a job's model has called so far, with their arguments.
    pub async fn calls_so_far(&self, job: &str) -> Result<Vec<(String, serde_json::Value)>> {
        let sql = "SELECT call.value ->> 'name', call.value -> 'arguments'
            FROM journal, json_each(entry, '$.response[0].calls') call WHERE job = ? ORDER BY step, call.key";
        let job = job.to_owned();
        self.db.read(move |db| db.rows(sql, [job], |row| Ok((row.get(0)?, sql::json(row, 1)?)))).await
    }

    /// Appends a step to the journal. A `parcel` is queued in the same commit, so a step that sends mail is atomic.
    /// Returns false, and writes nothing, if the job has been erased.
    pub async fn append_journal<T: Serialize + Send + 'static>(
        &self,
        job: &str,
        step: usize,
        entry: T,
        parcel: Option<Parcel>,
    ) -> Result<bool> {
        let job = job.to_owned();
        let size = parcel.as_ref().map(|parcel| parcel.body.len());
        let append = move |db: &Connection| {
            let sql = "INSERT OR REPLACE INTO journal SELECT id, ?2, ?3 FROM jobs WHERE id = ?1";
            let written = db.run(sql, params![job, step as i64, Json(entry)])?;
            parcel.filter(|_| written > 0).map_or(Ok(()), |parcel| outbox::enqueue_for(db, &parcel, Some(&job)))?;
            Ok(written > 0)
        };
        let written = self.db.write_sized(size.unwrap_or(0), append).await?;
        if size.is_some() {
            self.new_parcels.notify_one();
        }
        Ok(written)
    }

    /// Commits the result of a run. Only the first call for a job has any effect.
    pub async fn commit_run(&self, job: &str, commit: Commit) -> Result<()> {
        self.commit_answer(job, commit, None).await.map(drop)
    }

    /// Works like [`Self::commit_run`], and returns the outcome to file. The persona's `answer` is left out if a person
    /// has answered or taken over meanwhile. That is checked inside the transaction, to avoid a race.
    pub(crate) async fn commit_answer(&self, job: &str, mut commit: Commit, answer: Option<Answer>) -> Result<Outcome> {
        let job = job.to_owned();
        let parcels = commit.parcels.iter().chain(answer.iter().flat_map(|answer| &answer.parcels));
        let size = parcels.map(|parcel| parcel.body.len()).sum();
        let is_remembered = commit.aftermath.is_some();
        let new_parcels = self.new_parcels.clone();
        let write = move |db: &Connection| {
            // Notify from inside the transaction, so that the courier's claim can join it and share its fsync.
            new_parcels.notify_one();
            let (faults, gap) = answer.as_ref().map(|it| (it.faults.clone(), it.gap.clone())).unwrap_or_default();
            gap.iter().try_for_each(|question| super::gaps::record(db, &job, question))?;
            if let Some(answer) = answer
                && !jobs::is_overtaken(db, &job)?
            {
                if answer.draft.is_none() && commit.handing.is_none() && !answer.records.is_empty() {
                    super::desk::answered(db, &answer.records[0].thread)?;
                }
                commit.add(answer);
            }
            commit.write(db, &job)?;
            if let Some((id, ..)) = commit.draft.filter(|_| !faults.is_empty()) {
                db.run("UPDATE drafts SET faults = ? WHERE id = ?", params![Json(faults), id])?;
            }
            Ok(commit.outcome)
        };
        let outcome = self.db.write_sized(size, write).await?;
        if is_remembered {
            self.new_memories.notify_one();
            self.new_syntheses.notify_one();
        }
        Ok(outcome)
    }

    pub async fn run_report(&self, message: &str) -> Result<Option<RunReport>> {
        let message = message.to_owned();
        let sql = "SELECT model, model_calls, input_tokens, output_tokens, millis FROM runs WHERE message = ?";
        let report = |row: &rusqlite::Row| {
            let (model, model_calls, input_tokens, output_tokens, millis) = row.try_into()?;
            Ok(RunReport { model, model_calls, input_tokens, output_tokens, millis })
        };
        Ok(self.db.read(move |db| db.rows(sql, [message], report)).await?.pop())
    }
}
