//! The `search_email` tool, which searches all threads for messages that this run's audience was party to.

use std::collections::BTreeSet;

use chrono::{DateTime, NaiveDate, Utc};
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::page;
use super::{Builtin, Done, Error, Invocation, Roles};
use crate::envelope::{Contact, Trust};
use crate::harness::conversation::{defuse, render};
use crate::store::{Direction, MailSearch, Record};
use crate::zone::Zone;

const USUAL_RESULTS: u32 = 10;
const MOST_RESULTS: u32 = 30;
/// The tokens taken by one result's tags and header lines.
const HEADING_TOKENS: usize = 110;
const OUTDATED: &str = "Your operator has since corrected or withdrawn some of this. Where it differs from your memory, go by your memory.\n\n";
/// A longer date has a year so far off that arithmetic on it could overflow.
const DATE_CHARS: usize = "2030-01-31".len();

pub const TOOL: Builtin = Builtin {
    grant: Roles::Anyone,
    ..Builtin::new::<Arguments>(
        "search_email",
        "Search the earlier messages that your readers may see, in all threads.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Arguments {
    /// Words to look for. Without any, the newest messages.
    query: String,
    /// Part of the sender's address or name.
    from: Option<String>,
    /// A date such as 2030-01-31.
    since: Option<String>,
    /// A date.
    before: Option<String>,
    /// At most 30.
    limit: Option<u32>,
    /// Read this one result whole.
    id: Option<String>,
    /// Where to go on, as an earlier result said.
    offset: usize,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let Arguments { query, from, since, before, limit, id, offset } = call.arguments()?;
    let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let (id, run) = (given(id), call.run);
    let zone = run.persona.zone();
    let search = MailSearch {
        query: if id.is_some() { String::new() } else { query },
        id: id.clone(),
        from: given(from),
        since: given(since).map(|text| time(&text, zone)).transpose()?,
        before: given(before).map(|text| time(&text, zone)).transpose()?,
        except: run.id().to_string(),
        limit: limit.unwrap_or(USUAL_RESULTS).clamp(1, MOST_RESULTS),
    };
    let found = run.search_mail(search).await?;
    let mut text = match found.as_slice() {
        [] => return Ok(Done::text("Nothing was found.")),
        [only] if id.is_some() => page(call, &show(only, zone, usize::MAX, usize::MAX), offset),
        _ => {
            let share = (run.config.tools.result_tokens / found.len()).saturating_sub(HEADING_TOKENS);
            found.iter().map(|record| show(record, zone, share.max(HEADING_TOKENS / 3), 0)).collect()
        }
    };
    for thread in found.iter().map(|record| &record.thread).collect::<BTreeSet<_>>() {
        if run.corrections(thread).await?.is_some() {
            text.insert_str(0, OUTDATED);
            break;
        }
    }
    let mut done = Done::text(text).private();
    // Outbound mail counts as foreign too, because a reply may repeat anything that its run had read.
    if !found
        .iter()
        .all(|it| it.direction != Direction::Outbound && call.background.is_speakers_alone(run, &it.message))
    {
        done = done.foreign();
    }
    Ok(if found.iter().any(|record| record.direction == Direction::Outbound) { done.self_made() } else { done })
}

fn show(record: &Record, zone: Zone, text_tokens: usize, attachment_tokens: usize) -> String {
    let Record { id, thread, at, direction, message, .. } = record;
    let at = zone.wall_time(DateTime::from_timestamp_millis(*at).unwrap_or_default()).format("%F %R");
    // A colleague's reply either has "written by" as its evidence or carries the trust of their own mailbox.
    let is_own = message.speaker.trust == Trust::Operator && !message.speaker.evidence.starts_with("written by");
    let whose = match direction {
        Direction::Outbound if is_own => ", written by you",
        Direction::Outbound => ", written by a human colleague",
        Direction::Synthetic => ", a task or reminder of yours",
        _ => "",
    };
    let to: Vec<_> = message.parties.iter().filter(|it| **it != message.speaker.contact).map(Contact::label).collect();
    let to = if *direction == Direction::Outbound { format!(", to {}", defuse(&to.join(", "))) } else { String::new() };
    let text = render(message, message.own_words(), text_tokens, attachment_tokens);
    format!("id={id:?}, thread={thread:?}, {at}{whose}{to}\n{text}\n\n")
}

fn time(text: &str, zone: Zone) -> Result<i64, Error> {
    let midnight = || {
        zone.first_reaches(
            text.parse::<NaiveDate>().ok().filter(|_| text.len() <= DATE_CHARS)?.and_time(Default::default()),
        )
    };
    let time = text.parse::<DateTime<Utc>>().ok().or_else(midnight);
    time.map(|time| time.timestamp_millis()).ok_or_else(|| Error::refused("write a date as 2030-01-31."))
}
