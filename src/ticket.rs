//! The secret that a mail to the owner or a colleague carries, and that their answer brings back.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::envelope::Message;

pub(crate) const QUOTE_IN_THE_WAY: &str =
    "your words could not be told from the quoted mail; write again without the quote";
const PREFIX: &str = "ticket-";
const DIGITS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket(String);

impl Ticket {
    pub fn generate() -> Self {
        Self(format!("{PREFIX}{:0DIGITS$x}", rand::random::<u128>() >> (128 - 4 * DIGITS)))
    }

    /// Returns the ticket that the message answers. A ticket is sent in both the Message-ID and the subject, since a
    /// server may replace the Message-ID and a person may change the subject.
    pub fn answered_by(message: &Message) -> Option<Self> {
        message.in_reply_to.iter().chain([&message.subject]).find_map(|text| Self::within(text))
    }

    pub fn within(text: &str) -> Option<Self> {
        let is_code = |code: &&str| code.bytes().all(|byte| byte.is_ascii_hexdigit());
        // Take the last match, because in a subject our ticket follows the sender's words.
        let code = text.split(PREFIX).skip(1).filter_map(|rest| rest.get(..DIGITS).filter(is_code)).last()?;
        Some(Self(format!("{PREFIX}{code}")))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The result of handling an answer to a ticket.
pub enum Verdict {
    /// What was done.
    Done(&'static str),
    /// Why nothing was done, for the writer to be told.
    NotDone(String),
    /// The writer is not proven to be the one who was asked, and is told nothing.
    Unauthorised,
}

/// Returns the first line, in lower case and without surrounding punctuation, and the rest of the text.
pub(crate) fn first_line(text: &str) -> (String, &str) {
    let (line, rest) = text.trim().split_once('\n').unwrap_or((text, ""));
    // A question mark is kept, so that "send?" is not taken for a command.
    (line.trim_matches(|c: char| c.is_whitespace() || "*`\"'.!:".contains(c)).to_lowercase(), rest.trim())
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
