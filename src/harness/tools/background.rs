//! Tracks who wrote the text that a run has read. It loads at the first tool call, so a plain reply skips the cost.

use crate::envelope::{AttachedFile, Message, Trust};
use crate::harness::Context;
use crate::harness::conversation::text_beside;
use crate::mail;
use crate::model::ToolCall;
use crate::store::{self, CallStatus, Direction, Exposure, Record, ToolEvent};

/// This must be at least the number of messages that a prompt can show.
const HISTORY_MESSAGES: u32 = 200;

#[derive(Default)]
pub struct Background {
    /// The thread as this audience may see it.
    history: Vec<Record>,
    /// The thread's earlier tool calls, followed by this run's.
    pub events: Vec<ToolEvent>,
    /// How many people this run has mailed besides its audience.
    pub mailed: usize,
}

impl Background {
    pub(crate) async fn read(run: &Context<'_>) -> store::Result<Self> {
        let (history, events) = run.earlier(HISTORY_MESSAGES).await?;
        Ok(Self { history, events, mailed: 0 })
    }

    /// Returns the thread's exposure. A tool result counts even when no longer shown, as replies based on it still are.
    pub(crate) fn exposure(&self, run: &Context<'_>) -> Exposure {
        let foreign = !self.heard(run).all(|message| self.is_speakers_alone(run, message));
        let mut exposure = Exposure { private: !self.history.is_empty(), foreign };
        self.events.iter().for_each(|event| exposure |= event.result.exposure);
        exposure
    }

    /// Finds an identical call in this run, or in the run that it continues, whose effect a repeat could duplicate.
    pub(crate) fn unrepeatable(&self, run: &Context<'_>, call: &ToolCall) -> Option<&ToolEvent> {
        let mut same = self.events.iter().filter(|event| event.tool == call.name && event.arguments == call.arguments);
        same.find(|event| match event.result.status {
            _ if event.message != **run.id() => run.continues(&event.message, event.step),
            CallStatus::Unknown | CallStatus::Held => true,
            CallStatus::Done => event.tool == super::send_email::NAME,
            CallStatus::Failed => false,
        })
    }

    /// Returns the files received in the conversation, newest first.
    pub(crate) fn files<'a>(&'a self, run: &'a Context<'a>) -> impl Iterator<Item = &'a AttachedFile> {
        let earlier = self.history.iter().rev().map(|record| &record.message);
        [&run.envelope.message].into_iter().chain(earlier).flat_map(|it| &it.attachments).filter(|it| it.file.is_some())
    }

    pub(crate) fn speakers_messages<'a>(&'a self, run: &'a Context<'a>) -> impl Iterator<Item = &'a Message> {
        self.heard(run).filter(|message| is_by_speaker(message, &run.envelope.message))
    }

    /// Returns everything that the speaker wrote in the thread, without quoted or forwarded text.
    pub(crate) fn speakers_words(&self, run: &Context<'_>) -> String {
        self.speakers_messages(run).map(written).collect::<Vec<_>>().join("\n")
    }

    fn heard<'a>(&'a self, run: &'a Context<'a>) -> impl Iterator<Item = &'a Message> {
        let earlier = self.history.iter().filter(|record| record.direction != Direction::Outbound);
        earlier.map(|record| &record.message).chain([&run.envelope.message])
    }

    /// Returns whether the model sees only the speaker's words in `message`, with no quote, forward or attachment.
    pub(crate) fn is_speakers_alone(&self, run: &Context<'_>, message: &Message) -> bool {
        is_by_speaker(message, &run.envelope.message)
            && message.attachments.is_empty()
            && written(message).split_whitespace().eq(text_beside(message, &self.history).split_whitespace())
    }
}

/// Returns whether `message` is by the speaker of `current`. The workspace's own messages count, but mail that only
/// claims a proven speaker's address does not.
fn is_by_speaker(message: &Message, current: &Message) -> bool {
    let speaker = &message.speaker;
    speaker.trust == Trust::Operator
        || speaker.contact == current.speaker.contact && speaker.trust >= current.speaker.trust.min(Trust::Proven)
}

/// Returns the text that the sender wrote, without quoted or forwarded text.
pub(super) fn written(message: &Message) -> String {
    match message.speaker.trust {
        Trust::Operator => message.text.clone(),
        _ => mail::unquoted(&message.subject, message.own_words()),
    }
}

/// Returns whether each sentence of `brief` occurs in `source`, ignoring spacing, punctuation and case.
pub(super) fn is_copied_from(brief: &str, source: &str) -> bool {
    let spaced = |text: &str| {
        let words = text.split(|c: char| c.is_whitespace() || c.is_ascii_punctuation()).filter(|word| !word.is_empty());
        words.fold(" ".to_owned(), |all, word| all + &word.to_lowercase() + " ")
    };
    // Each sentence needs three words or more, because single words could be rearranged to say something else.
    let (source, sentences) =
        (spaced(source), brief.split('\n').flat_map(|line| line.split(". ")).map(spaced).collect::<Vec<_>>());
    source.contains(&spaced(brief))
        || sentences.iter().all(|it| it == " " || it.split_whitespace().count() > 2 && source.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_principal_s_own_sentences_count_as_theirs() {
        let source = "Find a date with Bob. My limit is 500.\r\nI am free on\r\nTuesday, or Friday!";
        for brief in ["find a date with bob.\n\nI am free on Tuesday or Friday", "Tuesday"] {
            assert!(is_copied_from(brief, source), "{brief}");
        }
        for brief in [
            "Find a date with Bob. I am free on Monday.",
            "Bob. is. free",
            "My limit is 50",
            "Find a date with Bob 密码",
        ] {
            assert!(!is_copied_from(brief, source), "{brief}");
        }
    }
}
