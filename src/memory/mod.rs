//! Personas' memories: searching them, and the background work that creates them.

mod active;
mod ask;
mod context;
mod index;
mod knowledge;
mod learner;
mod mail_index;
mod query;
mod rank;
mod search;
mod statement;
mod summary;
mod synthesis;
mod withdrawn;

use chrono::{DateTime, Utc};

pub use self::active::{notes, refresh_active};
pub use self::context::{Context, Line};
pub(crate) use self::index::embed_all;
pub use self::index::{catch_up, keep_indexed};
#[expect(deprecated)]
pub use self::knowledge::{index_knowledge, search_knowledge};
pub use self::mail_index::keep_mail_indexed;
pub(crate) use self::search::embed_in_time;
pub use self::search::{Hit, PATIENCE, search, search_with};
pub use self::statement::Statement;
pub(crate) use self::synthesis::aftermath_of_send;
pub use self::synthesis::{aftermath, synthesise};
use crate::envelope::{Message, Trust};
use crate::mail;
use crate::store::IdentityId;
use crate::store::memory::{Note, Source};

const PROVEN_CONFIDENCE: f64 = 0.9;
pub const DOUBTFUL_CONFIDENCE: f64 = 0.3;

/// Returns a note with empty text, attributed to what `owner` told `persona` in the message `id`.
pub fn heard(tool: &str, persona: &str, owner: IdentityId, id: &str, message: &Message, at: i64) -> Note {
    let (channel, source_message) = (Some(message.channel.clone()), Some(id.into()));
    Note {
        owner: Some(owner),
        persona: Some(persona.into()),
        at: time(at),
        confidence: if message.speaker.trust >= Trust::Proven { PROVEN_CONFIDENCE } else { DOUBTFUL_CONFIDENCE },
        source: Source { tool: tool.into(), channel, speaker_id: Some(owner), message: source_message },
        ..Note::default()
    }
}

/// Returns the text that the sender wrote, without quoted or forwarded parts.
fn spoken(message: &Message) -> String {
    mail::unquoted(&message.subject, message.own_words()).trim().into()
}

fn time(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap_or_default()
}

fn day(at: DateTime<Utc>) -> impl std::fmt::Display {
    at.with_timezone(&chrono::Local).format("%Y-%m-%d")
}

/// Returns the first `chars` characters of `text` on one line, with an ellipsis if it was cut.
fn excerpt(text: &str, chars: usize) -> String {
    let mut line = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let start: String = line.by_ref().take(chars).collect();
    if line.next().is_some() { start + "…" } else { start }
}
