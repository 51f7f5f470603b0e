//! A conversation as summaries and the learner may read it: without what the operator has withdrawn.

use crate::store::memory::{Stated, Withdrawal};
use crate::store::{Direction, Record};

/// What somebody writes anew stays. Their quotes go, since those may repeat a reply.
pub fn leave_out(mut records: Vec<Record>, withdrawals: &[Withdrawal]) -> Vec<Record> {
    for Withdrawal { redaction, stated_in, .. } in withdrawals {
        for Record { id, direction, message, .. } in &mut records {
            let text = match (*direction, stated_in.get(id)) {
                (_, Some(Stated::InOtherWords)) => String::new(),
                (Direction::Outbound, _) | (_, Some(Stated::InItsWords)) => redaction.apply(message.own_words()),
                _ => super::spoken(message),
            };
            (message.subject, message.text, message.new_text) = (redaction.apply(&message.subject), text, None);
        }
    }
    records
}
