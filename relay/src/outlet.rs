//! The sending state of one socket: which key is served next, and which letters are in flight.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use postal::db::now;
use postal::frame::control::Role;
use postal::frame::{FIRST_WINDOW, Version, WINDOW, WINDOW_BYTES, random_id};
use postal::key::PublicKey;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::standby::CopyWriter;
use crate::store::Label;

pub struct Outlet {
    pub id: String,
    pub version: Version,
    pub role: Role,
    pub replaced: CancellationToken,
    /// Set at the first login, if the gateway has ever asked for copies of its mail.
    pub keeper: OnceLock<CopyWriter>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// When to check each key's spool next. Keys take turns, so that one key's backlog does not delay another key.
    turns: BTreeSet<(i64, PublicKey)>,
    turn_of: HashMap<PublicKey, i64>,
    /// The letters in flight, in the order in which they were sent.
    in_flight: Vec<Flight>,
    window: usize,
}

struct Flight {
    label: Label,
    bytes: usize,
    answered: bool,
}

impl Outlet {
    pub fn new(version: Version, role: Role) -> Arc<Self> {
        let window = if version == Version::Two { FIRST_WINDOW } else { WINDOW };
        let (state, (replaced, changed)) = (Mutex::new(State { window, ..State::default() }), Default::default());
        Arc::new(Self { id: random_id(), version, role, replaced, keeper: OnceLock::new(), state, changed })
    }

    pub fn wake(&self, key: PublicKey) {
        self.wake_at(key, 0);
    }

    pub fn wake_at(&self, key: PublicKey, at: i64) {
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

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Takes the key whose turn is due. Otherwise returns the time of the next turn, or `Err(None)` if no key is
    /// waiting or the window is full.
    pub fn next_turn(&self) -> Result<PublicKey, Option<i64>> {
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

    /// Returns how many more letters and bytes fit in the window.
    pub fn room(&self) -> (usize, usize) {
        self.state.lock().room()
    }

    pub fn in_flight(&self) -> Vec<i64> {
        self.state.lock().in_flight.iter().map(|flight| flight.label.id).collect()
    }

    pub fn sent(&self, label: Label, bytes: usize) {
        self.state.lock().in_flight.push(Flight { label, bytes, answered: false });
    }

    /// Marks a letter as answered and widens the window. Returns `None` if it is not in flight or was already answered.
    pub fn answered(&self, letter: i64) -> Option<Label> {
        let State { in_flight, window, .. } = &mut *self.state.lock();
        let flight = in_flight.iter_mut().find(|flight| flight.label.id == letter && !flight.answered)?;
        flight.answered = true;
        *window = WINDOW.min(*window + 1);
        Some(flight.label.clone())
    }

    /// Removes a letter from the window. The answer must be committed first, or the letter would be sent again.
    pub fn recorded(&self, letter: i64) {
        self.state.lock().in_flight.retain(|flight| flight.label.id != letter);
        self.changed.notify_one();
    }
}

impl State {
    fn room(&self) -> (usize, usize) {
        let bytes: usize = self.in_flight.iter().map(|flight| flight.bytes).sum();
        (self.window.saturating_sub(self.in_flight.len()), WINDOW_BYTES.saturating_sub(bytes))
    }
}
