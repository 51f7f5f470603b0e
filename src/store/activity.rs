//! Counts by the hour, for plots and metrics.

use rusqlite::{Connection, Row, params};

use super::sql::Sql;
use super::{Hub, Result, RunReport, now};

pub const HOUR: i64 = 3_600_000;

#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub received: i64,
    pub runs: i64,
    /// From acceptance to the end of the run, summed over `runs`.
    pub reply_millis: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub failures: i64,
}

impl Hub {
    /// Sums for `count` periods of `hours` each, the first of which begins at the time `start`.
    pub async fn activity(&self, start: i64, hours: i64, count: usize) -> Result<Vec<Activity>> {
        let sql = "SELECT (hour - ?1) / ?2, sum(received), sum(runs), sum(reply_millis), sum(input_tokens),
            sum(output_tokens), sum(failures) FROM activity WHERE hour >= ?1 GROUP BY 1";
        let read = |row: &Row| {
            let (period, received, runs, reply_millis, input_tokens, output_tokens, failures) = row.try_into()?;
            Ok((period, Activity { received, runs, reply_millis, input_tokens, output_tokens, failures }))
        };
        let found: Vec<(u32, _)> = self.db.read(move |db| db.rows(sql, [start / HOUR, hours], read)).await?;
        let of =
            |period| found.iter().find(|(at, _)| *at as usize == period).map(|(_, sums)| *sums).unwrap_or_default();
        Ok((0..count).map(of).collect())
    }
}

pub(super) fn count_message(db: &Connection) -> rusqlite::Result<()> {
    let sql = "INSERT INTO activity (hour, received) VALUES (?, 1) ON CONFLICT DO UPDATE SET received = received + 1";
    db.run(sql, [now() / HOUR]).map(drop)
}

pub(super) fn count_failure(db: &Connection) -> rusqlite::Result<()> {
    let sql = "INSERT INTO activity (hour, failures) VALUES (?, 1) ON CONFLICT DO UPDATE SET failures = failures + 1";
    db.run(sql, [now() / HOUR]).map(drop)
}

pub(super) fn count_run(db: &Connection, message: &str, report: &RunReport) -> rusqlite::Result<()> {
    let sql = "INSERT INTO activity SELECT ?1, 0, 1, max(?2 - received_at, 0), ?3, ?4, 0 FROM messages WHERE id = ?5
        ON CONFLICT DO UPDATE SET runs = runs + 1, reply_millis = reply_millis + excluded.reply_millis,
        input_tokens = input_tokens + ?3, output_tokens = output_tokens + ?4";
    db.run(sql, params![now() / HOUR, now(), report.input_tokens, report.output_tokens, message]).map(drop)
}
