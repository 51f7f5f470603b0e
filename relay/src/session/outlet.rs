//! Feeds one socket from the spool, within the window. A letter leaves the spool only when it is acknowledged.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use postal::db::{after, now};
use postal::frame::control::Role;
use postal::frame::link::Writer;
use postal::frame::{FIRST_WINDOW, Version, WINDOW, WINDOW_BYTES, random_id};
use postal::key::PublicKey;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::shared::{Relay, STORE_RETRY, sleep_until};
use crate::store::{Label, Result};
use crate::{bounce, letters};

pub struct Outlet {
    pub id: String,
    pub version: Version,
    pub role: Role,
    pub replaced: CancellationToken,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// When to look in each key's spool. Keys take turns, so a backlog for one does not hold up another.
    turns: BTreeSet<(i64, PublicKey)>,
    turn_of: HashMap<PublicKey, i64>,
    /// In the order sent.
    in_flight: Vec<Flight>,
    window: usize,
}

struct Flight {
    label: Label,
    bytes: usize,
    answered: bool,
}

enum Answer {
    Taken,
    Later,
    Never,
}

impl Outlet {
    pub fn new(version: Version, role: Role) -> Arc<Self> {
        let window = if version == Version::Two { FIRST_WINDOW } else { WINDOW };
        let (state, (replaced, changed)) = (Mutex::new(State { window, ..State::default() }), Default::default());
        Arc::new(Self { id: random_id(), version, role, replaced, state, changed })
    }

    pub fn wake(&self, key: PublicKey) {
        self.wake_at(key, 0);
    }

    fn wake_at(&self, key: PublicKey, at: i64) {
        let (mut state, at) = (self.state.lock(), at.max(now()));
        match state.turn_of.get(&key).copied() {
            Some(earlier) if earlier <= at => return,
            Some(later) => drop(state.turns.remove(&(later, key))),
            None => {}
        }
        state.turn_of.insert(key, at);
        state.turns.insert((at, key));
        self.changed.notify_one();
    }

    pub async fn feed(self: Arc<Self>, relay: Arc<Relay>, writer: Writer) {
        loop {
            match self.next_turn() {
                Ok(key) if relay.sessions.receiver(key).is_none_or(|receiver| receiver.id != self.id) => {}
                Ok(key) => {
                    if let Err(error) = self.send_waiting(&relay, &writer, key).await {
                        tracing::error!(%error, "cannot read the spool");
                        self.wake_at(key, now() + STORE_RETRY);
                    }
                }
                Err(at) => tokio::select! {
                    () = self.changed.notified() => {}
                    () = sleep_until(at) => {}
                },
            }
        }
    }

    /// The key whose turn it is, or else when the next turn comes.
    fn next_turn(&self) -> std::result::Result<PublicKey, Option<i64>> {
        let mut state = self.state.lock();
        let (count, bytes) = state.room();
        let (at, key) = *state.turns.first().filter(|_| count > 0 && bytes > 0).ok_or(None)?;
        if at > now() {
            return Err(Some(at));
        }
        state.turns.pop_first();
        state.turn_of.remove(&key);
        Ok(key)
    }

    async fn send_waiting(self: &Arc<Self>, relay: &Arc<Relay>, writer: &Writer, key: PublicKey) -> Result<()> {
        let (except, (count, bytes)) = {
            let state = self.state.lock();
            (state.in_flight.iter().map(|flight| flight.label.id).collect(), state.room())
        };
        let waiting = relay.store.waiting(key, except, count, bytes).await?;
        for letter in waiting.letters {
            let (label, bytes, version) = (letter.label.clone(), letter.sealed.len(), self.version);
            let stream = letters::stream(relay, letter, version).await?;
            let id = label.id.to_string();
            self.state.lock().in_flight.push(Flight { label, bytes, answered: false });
            match stream {
                Some(stream) => writer.stream(version, stream).await,
                None => self.declined(relay, &id, false),
            }
        }
        if let Some(at) = waiting.more_at {
            self.wake_at(key, at);
        }
        Ok(())
    }

    pub fn taken(self: &Arc<Self>, relay: &Arc<Relay>, id: &str) {
        self.answer(relay, id, Answer::Taken);
    }

    pub fn declined(self: &Arc<Self>, relay: &Arc<Relay>, id: &str, permanent: bool) {
        self.answer(relay, id, if permanent { Answer::Never } else { Answer::Later });
    }

    /// A peer may answer only the last of several pings (RFC 6455 §5.5.3).
    pub fn read_up_to(self: &Arc<Self>, relay: &Arc<Relay>, id: &str) {
        let sent: Vec<String> = self.state.lock().in_flight.iter().map(|flight| flight.label.id.to_string()).collect();
        let read = sent.iter().position(|sent| sent == id).map_or(0, |last| last + 1);
        sent.iter().take(read).for_each(|id| self.taken(relay, id));
    }

    fn answer(self: &Arc<Self>, relay: &Arc<Relay>, id: &str, answer: Answer) {
        let (mut state, id) = (self.state.lock(), id.parse().ok());
        let Some(flight) = state.in_flight.iter_mut().find(|flight| Some(flight.label.id) == id && !flight.answered)
        else {
            return;
        };
        flight.answered = true;
        let (outlet, relay, label) = (self.clone(), relay.clone(), flight.label.clone());
        state.window = WINDOW.min(state.window + 1);
        relay.tasks.clone().spawn(async move {
            let again_at = record(&relay, &label, answer).await.unwrap_or_else(|error| {
                tracing::error!(%error, "cannot update the spool");
                Some(now() + STORE_RETRY)
            });
            outlet.state.lock().in_flight.retain(|flight| flight.label.id != label.id);
            outlet.changed.notify_one();
            if let Some(at) = again_at {
                outlet.wake_at(label.key, at);
            }
        });
    }
}

impl State {
    fn room(&self) -> (usize, usize) {
        let bytes: usize = self.in_flight.iter().map(|flight| flight.bytes).sum();
        (self.window.saturating_sub(self.in_flight.len()), WINDOW_BYTES.saturating_sub(bytes))
    }
}

/// Returns when the letter is to be offered again, if it is.
async fn record(relay: &Arc<Relay>, label: &Label, answer: Answer) -> Result<Option<i64>> {
    match answer {
        Answer::Taken => {
            relay.store.remove(label.id, None).await?;
            relay.metrics.letters_taken.add(1);
        }
        Answer::Never => bounce::give_up(relay, label, bounce::REFUSED).await?,
        Answer::Later => {
            let again_at = after(relay.config.retry.delay(label.attempts + 1));
            relay.store.postpone(label.id, again_at).await?;
            return Ok(Some(again_at));
        }
    }
    Ok(None)
}
