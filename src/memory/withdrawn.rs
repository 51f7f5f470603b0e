//! Removes statements that the operator has withdrawn from a conversation, before it is summarised or learned from.

use crate::store::memory::{Stated, Withdrawal};
use crate::store::{Direction, Record};

/// Redacts the replies and the messages that made a withdrawn statement. Other messages keep their sender's own text
/// but lose their quotes, which may repeat a reply.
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
