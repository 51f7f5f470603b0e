//! The secret that a mail to the owner or a colleague carries, and that their answer brings back.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::envelope::Message;

const PREFIX: &str = "ticket-";
const DIGITS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket(String);

impl Ticket {
    pub fn generate() -> Self {
        Self(format!("{PREFIX}{:0DIGITS$x}", rand::random::<u128>() >> (128 - 4 * DIGITS)))
    }

    /// It travels in the Message-ID and in the subject, since a server may replace the one and a person the other.
    pub fn answered_by(message: &Message) -> Option<Self> {
        message.in_reply_to.iter().chain([&message.subject]).find_map(|text| Self::within(text))
    }

    pub fn within(text: &str) -> Option<Self> {
        let is_code = |code: &&str| code.bytes().all(|byte| byte.is_ascii_hexdigit());
        // The last one: in a subject, ours follows the sender's words.
        let code = text.split(PREFIX).skip(1).filter_map(|rest| rest.get(..DIGITS).filter(is_code)).last()?;
        Some(Self(format!("{PREFIX}{code}")))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_found_among_lookalikes() {
        let ticket = Ticket::generate();
        assert_eq!(Ticket::within(&format!("Re: ticket-42 ticket-ééééééééééé [{ticket}]")), Some(ticket));
        assert_eq!(Ticket::within("my ticket-0123"), None);
    }
}
