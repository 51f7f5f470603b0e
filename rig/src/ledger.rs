//! What the outside world has seen of each mail: its `250`, its replies and its tool effects.

use std::fmt;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct Ledger {
    /// Indexed by the mail's number.
    entries: Mutex<Vec<Entry>>,
    tally: watch::Sender<Tally>,
}

#[derive(Default)]
struct Entry {
    accepted: bool,
    /// The Message-ID of its first reply, and when that came.
    reply: Option<(Vec<u8>, Instant)>,
    effects: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub accepted: u64,
    pub answered: u64,
    /// Accepted, and not answered so far.
    pub unanswered: u64,
    /// Replies that came again with the same Message-ID.
    pub resent: u64,
    /// Further replies to a mail, with a Message-ID that differs from the first reply's.
    pub second_replies: u64,
    /// Replies that went to the wrong person, or held the answer to another mail.
    pub strays: u64,
    pub effects: u64,
    pub doubled_effects: u64,
    /// The numbers of 4xx and of 5xx responses.
    pub deferred: u64,
    pub refused: u64,
}

impl Ledger {
    /// Registers a new mail and returns its number.
    pub fn open(&self) -> u64 {
        let mut entries = self.entries.lock();
        entries.push(Entry::default());
        entries.len() as u64 - 1
    }

    pub fn settled_with(&self, mail: u64, code: u16) {
        self.record(mail, |entry, tally| match code {
            250 if !entry.accepted => {
                entry.accepted = true;
                tally.accepted += 1;
                tally.unanswered += u64::from(entry.reply.is_none());
            }
            400..500 => tally.deferred += 1,
            500.. => tally.refused += 1,
            _ => {}
        });
    }

    pub fn replied(&self, mail: u64, message_id: &[u8]) {
        self.record(mail, |entry, tally| match &entry.reply {
            Some((first, _)) if first == message_id => tally.resent += 1,
            Some(_) => tally.second_replies += 1,
            None => {
                entry.reply = Some((message_id.into(), Instant::now()));
                tally.answered += 1;
                tally.unanswered -= u64::from(entry.accepted);
            }
        });
    }

    pub fn took_effect(&self, mail: u64) {
        self.record(mail, |entry, tally| {
            entry.effects += 1;
            *if entry.effects == 1 { &mut tally.effects } else { &mut tally.doubled_effects } += 1;
        });
    }

    pub fn stray(&self) {
        self.tally.send_modify(|tally| tally.strays += 1);
    }

    fn record(&self, mail: u64, change: impl FnOnce(&mut Entry, &mut Tally)) {
        match self.entries.lock().get_mut(mail as usize) {
            Some(entry) => self.tally.send_modify(|tally| change(entry, tally)),
            None => self.stray(),
        }
    }

    pub fn tally(&self) -> Tally {
        *self.tally.borrow()
    }

    pub fn answered_at(&self, mail: u64) -> Option<Instant> {
        self.entries.lock().get(mail as usize)?.reply.as_ref().map(|(_, at)| *at)
    }

    /// Returns as soon as `check` holds, or fails once nothing at all has happened for three minutes.
    pub async fn wait(&self, check: impl Fn(Tally) -> bool) -> anyhow::Result<()> {
        let mut changes = self.tally.subscribe();
        while !check(self.tally()) {
            let change = tokio::time::timeout(std::time::Duration::from_secs(180), changes.changed()).await;
            anyhow::ensure!(change.is_ok(), "nothing moves: {}", self.tally());
        }
        Ok(())
    }
}

impl Tally {
    /// Describes the guarantees that were broken. It is only meaningful once the servers have finished their work.
    pub fn violations(&self) -> Vec<String> {
        let counts = [
            (self.unanswered, "accepted and never answered"),
            (self.second_replies, "answered twice"),
            (self.strays, "stray replies"),
            (self.doubled_effects, "doubled tool effects"),
            (self.refused, "refused for good"),
        ];
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { accepted, answered, resent, effects, deferred, .. } = self;
        write!(
            f,
            "{accepted} accepted, {answered} answered, {resent} re-sent, {effects} effects, {deferred} deferred"
        )?;
        self.violations().iter().try_for_each(|violation| write!(f, ", {violation}"))
    }
}
