//! What a run has done so far, and the commit that ends it.

use rusqlite::{Connection, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::sql::{self, Json, Sql};
use super::{Hub, Parcel, Record, Result, now, outbox};

/// What a finished run adds to history besides the message that it answered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub records: Vec<Record>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReport {
    pub model: String,
    pub model_calls: u32,
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub millis: u32,
}

impl Hub {
    pub async fn journal<T: DeserializeOwned + Send + 'static>(&self, job: &str) -> Result<Vec<T>> {
        let job = job.to_owned();
        let sql = "SELECT entry FROM journal WHERE job = ? ORDER BY step";
        self.db.read(move |db| db.rows(sql, [job], |row| sql::json(row, 0))).await
    }

    pub async fn append_journal<T: Serialize + Send + 'static>(&self, job: &str, step: usize, entry: T) -> Result<()> {
        let values = (job.to_owned(), step as i64, Json(entry));
        self.db.write(move |db| db.run("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", values).map(drop)).await
    }

    /// Queues the reply and records the run. Only the first call for a job has any effect.
    pub async fn commit_run(&self, job: &str, outcome: Outcome, report: RunReport, parcels: Vec<Parcel>) -> Result<()> {
        let job = job.to_owned();
        let size = parcels.iter().map(|parcel| parcel.body.len()).sum();
        let commit = move |db: &Connection| {
            let sql = "UPDATE job_contents SET outcome = ? WHERE id = ? AND outcome IS NULL";
            if db.run(sql, params![Json(&outcome), job])? == 0 {
                return Ok(());
            }
            let RunReport { model, model_calls, input_tokens, output_tokens, millis } = report;
            db.run(
                "INSERT OR REPLACE INTO runs SELECT id, persona, ?, ?, ?, ?, ?, ? FROM jobs WHERE id = ?",
                params![model, model_calls, input_tokens, output_tokens, millis, now(), job],
            )?;
            parcels.iter().try_for_each(|parcel| outbox::enqueue(db, parcel))
        };
        self.db.write_sized(size, commit).await?;
        self.new_parcels.notify_one();
        Ok(())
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
