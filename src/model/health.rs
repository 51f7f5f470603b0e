//! Tracks whether each model's calls in this process succeed, fail or hang.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::Choice;
use super::abilities::key;

/// A call counts as hanging after this long, or after a quarter of the model's timeout if that is shorter.
const PATIENCE: Duration = Duration::from_secs(45);

pub(crate) enum Health {
    NotCalledYet,
    /// Holds the time of the last answer.
    Answering(DateTime<Utc>),
    /// Calls are waiting, and none has been answered for a long time.
    Hanging,
    /// Holds the error message of the last call.
    Failing(String),
}

#[derive(Default)]
pub(super) struct Calls(Mutex<HashMap<String, Record>>);

#[derive(Default)]
struct Record {
    /// The start time of each call in progress.
    waiting: Vec<Instant>,
    answered: Option<(Instant, DateTime<Utc>)>,
    failure: Option<String>,
}

/// A call in progress. Dropping it without calling `end` records neither a success nor a failure.
pub(super) struct Call<'a> {
    calls: &'a Calls,
    key: String,
    began: Instant,
}

impl Calls {
    pub fn begin(&self, choice: Choice<'_>) -> Call<'_> {
        let call = Call { calls: self, key: key(choice), began: Instant::now() };
        call.with(|record| record.waiting.push(call.began));
        call
    }

    pub fn health(&self, choice: Choice<'_>) -> Health {
        let calls = self.0.lock();
        let Some(Record { waiting, answered, failure }) = calls.get(&key(choice)) else { return Health::NotCalledYet };
        let silent_since = waiting.iter().min().map(|began| answered.map_or(*began, |(at, _)| at.max(*began)));
        match (failure, answered) {
            (Some(failure), _) => Health::Failing(failure.clone()),
            _ if silent_since.is_some_and(|since| since.elapsed() > PATIENCE.min(choice.timeout / 4)) => {
                Health::Hanging
            }
            (None, Some((_, at))) => Health::Answering(*at),
            (None, None) => Health::NotCalledYet,
        }
    }
}

impl Call<'_> {
    pub fn end(self, failure: Option<String>) {
        self.with(|record| {
            if failure.is_none() {
                record.answered = Some((Instant::now(), Utc::now()));
            }
            record.failure = failure;
        });
    }

    fn with(&self, change: impl FnOnce(&mut Record)) {
        change(self.calls.0.lock().entry(self.key.clone()).or_default());
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.with(|record| {
            record.waiting.iter().position(|began| *began == self.began).map(|at| record.waiting.swap_remove(at));
        });
    }
}
