//! The combined effects of a run's tool calls.

use super::Done;
use crate::harness::{HandOff, Reply};
use crate::store::{CallStatus, Record};

#[derive(Default)]
pub struct Effects {
    pub reply: Option<Reply>,
    pub hand_off: Option<HandOff>,
    pub holds_calls: bool,
    pub ended: bool,
    /// Mail to others that is not in history yet.
    pub sent: Vec<Record>,
}

impl Effects {
    pub fn add(&mut self, Done { reply, hand_off, ends_run, sent, result, .. }: Done) {
        self.holds_calls |= result.status == CallStatus::Held;
        self.ended |= ends_run;
        self.hand_off = hand_off.or(self.hand_off.take());
        self.sent.extend(sent);
        match (&mut self.reply, reply) {
            // One message gets one reply, however often the model writes to its sender.
            (Some(first), Some(more)) => {
                if !first.text.contains(&more.text) {
                    first.text = format!("{}\n\n{}", first.text, more.text);
                }
                first.attachments.retain(|file| !more.attachments.contains(file));
                first.attachments.extend(more.attachments);
            }
            (first, more) => *first = first.take().or(more),
        }
    }
}
