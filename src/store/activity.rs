//! Counts by the hour, for plots and metrics.

use rusqlite::{Connection, Row, params};

use super::sql::Sql;
use super::{Hub, Result, RunReport, now};

pub const HOUR: i64 = 3_600_000;

#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub received: i64,
    pub runs: i64,
    /// The time from acceptance to the end of the run, summed over `runs`.
    pub reply_millis: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub failures: i64,
}

impl Hub {
    /// Returns the totals for `count` periods of `hours` each, beginning at the time `start`.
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

    /// Returns, for each period as in [`Self::activity`], how many messages got their first reply and their total wait.
    pub(crate) async fn waits(&self, start: i64, hours: i64, count: usize) -> Result<Vec<(i64, i64)>> {
        let sql = "SELECT (hour - ?1) / ?2, sum(replies), sum(wait_millis) FROM activity WHERE hour >= ?1 GROUP BY 1";
        let found: Vec<(u32, i64, i64)> =
            self.db.read(move |db| db.rows(sql, [start / HOUR, hours], |row| row.try_into())).await?;
        let of = |period| found.iter().find(|(at, ..)| *at as usize == period).map(|(_, count, sum)| (*count, *sum));
        Ok((0..count).map(|period| of(period).unwrap_or_default()).collect())
    }
}

/// Counts the tokens of a model call that belongs to no run.
pub(super) fn count_tokens(db: &Connection, input: u32, output: u32) -> rusqlite::Result<()> {
    let sql = "INSERT INTO activity (hour, input_tokens, output_tokens) VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET input_tokens = input_tokens + ?2, output_tokens = output_tokens + ?3";
    db.run(sql, params![now() / HOUR, input, output]).map(drop)
}

/// Counts the waiting time if this is the first reply to an inbound message. Call it before the reply is queued.
pub(super) fn count_reply(db: &Connection, job: &str) -> rusqlite::Result<()> {
    let sql = "INSERT INTO activity (hour, replies, wait_millis)
        SELECT ?1, 1, max(?2 - received_at, 0) FROM messages asked
        WHERE id = (SELECT coalesce(answers, id) FROM messages WHERE id = ?3) AND route IS NOT NULL AND NOT EXISTS (
            SELECT 1 FROM outbox WHERE purpose = 'reply'
            AND job IN (SELECT asked.id UNION ALL SELECT id FROM messages WHERE answers = asked.id))
        ON CONFLICT DO UPDATE SET replies = replies + 1, wait_millis = wait_millis + excluded.wait_millis";
    db.run(sql, params![now() / HOUR, now(), job]).map(drop)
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
    let sql = "INSERT INTO activity (hour, runs, reply_millis, input_tokens, output_tokens)
        SELECT ?1, 1, max(?2 - received_at, 0), ?3, ?4 FROM messages WHERE id = ?5
        ON CONFLICT DO UPDATE SET runs = runs + 1, reply_millis = reply_millis + excluded.reply_millis,
        input_tokens = input_tokens + ?3, output_tokens = output_tokens + ?4";
    db.run(sql, params![now() / HOUR, now(), report.input_tokens, report.output_tokens, message]).map(drop)
}
