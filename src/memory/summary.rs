//! Brings a conversation's summary up to date.

use postal::retry::Failure;

use super::ask::ask;
use super::{day, excerpt, time};
use crate::envelope::Trust;
use crate::gateway::Gateway;
use crate::model::Choice;
use crate::store::memory::{Summary, Synthesis};
use crate::store::{Direction, Record};

const INSTRUCTIONS: &str = include_str!("summary.md");
const TRANSCRIPT_CHARS: usize = 40_000;
const MESSAGE_CHARS: usize = 6_000;
const SUMMARY_CHARS: usize = 1_600;
const SUBJECT_CHARS: usize = 120;
/// Without a model, a summary is the start of each of the latest messages.
const EXCERPTS: usize = 6;

/// Updates the summary from `records`, the messages that every reader was party to. Returns false if an erasure has
/// invalidated the synthesis.
pub async fn update(
    gateway: &Gateway,
    model: Option<Choice<'_>>,
    synthesis: &Synthesis,
    records: &[Record],
) -> Result<bool, Failure> {
    let (previous, edit) = (synthesis.previous.as_ref(), synthesis.edit.as_ref());
    let settled = edit.and_then(|edit| records.iter().rposition(|record| record.at <= edit.through));
    let records = records.split_at(settled.map_or(0, |last| last + 1)).1;
    let covered = previous.and_then(|previous| records.iter().position(|record| record.id == previous.covers));
    let after_covered = covered.map_or(0, |last| last + 1);
    let Some(last) = records.get(after_covered..).and_then(<[Record]>::last) else { return Ok(true) };
    // A message that arrived during a run sorts before that run's reply, which the summary may already cover. So start
    // at the first queued message if that is earlier.
    let first_waiting = records.iter().position(|record| synthesis.messages.contains_key(&record.id));
    let new = records.split_at(first_waiting.map_or(after_covered, |first| first.min(after_covered))).1;

    let each = MESSAGE_CHARS.min(TRANSCRIPT_CHARS / new.len());
    let so_far = previous.filter(|previous| !previous.text.is_empty());
    let mut input = so_far.map(|previous| format!("Summary so far: {}\n\n", previous.text)).unwrap_or_default();
    input += &format!("Subject: {}\n", excerpt(&last.message.subject, SUBJECT_CHARS));
    input.extend(new.iter().map(|record| format!("{} {}\n", day(time(record.at)), line(record, each))));
    let (text, sources) = match ask(gateway, model, synthesis, INSTRUCTIONS, input, None).await? {
        Some(text) => (excerpt(&text, SUMMARY_CHARS), new),
        None => {
            let latest = records.split_at(records.len().saturating_sub(EXCERPTS)).1;
            let lines = latest.iter().map(|record| line(record, SUMMARY_CHARS / latest.len()));
            let kept = edit.map(|edit| edit.text.clone()).filter(|text| !text.is_empty());
            (kept.into_iter().chain(lines).collect::<Vec<_>>().join(" / "), records)
        }
    };

    let messages = || sources.iter().map(|record| (record.direction, &record.message));
    let speakers = || messages().filter(|(way, _)| *way == Direction::Inbound).map(|(_, message)| &message.speaker);
    let summary = Summary {
        conversation: synthesis.conversation.clone(),
        subject: excerpt(&last.message.subject, SUBJECT_CHARS),
        text,
        covers: last.id.clone(),
        at: time(last.at),
        writers: speakers().map(|speaker| speaker.contact.clone()).collect(),
        unproven: speakers().any(|speaker| speaker.trust < Trust::Proven),
    };
    let parties = messages().flat_map(|(_, message)| message.parties.clone()).collect();
    Ok(gateway.hub.save_summary(synthesis, summary, parties).await?)
}

fn line(Record { direction, message, .. }: &Record, chars: usize) -> String {
    let who = if *direction == Direction::Outbound { "The agent" } else { message.speaker.contact.address() };
    format!("{who}: {}", excerpt(message.own_words(), chars))
}
