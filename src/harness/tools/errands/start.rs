//! The `start_errand` tool.
//! A brief is the one exception to the audience rule, so the principal must confirm a brief that the model worded.

use schemars::JsonSchema;
use serde::Deserialize;

use super::GROUP;
use crate::envelope::{Contact, EMAIL, MailRoute, Route, Trust};
use crate::errands::letters;
use crate::harness::Context;
use crate::harness::tools::background::{is_copied_from, written};
use crate::harness::tools::catalog::Tool;
use crate::harness::tools::send_email::{addresses_in, recipients};
use crate::harness::tools::{Builtin, Done, Error, Invocation, times};
use crate::store::{Errand, ErrandState, Terms};
use crate::ticket::Ticket;

const BRIEF_CHARS: usize = 4_000;
const USUAL_LENGTH: &str = "14d";
const LONGEST_DAYS: i64 = 90;
const MAX_OPEN: usize = 50;
/// These tools show an outsider nothing but free times. Lending any other tool needs confirmation.
const FOR_MEETINGS: [&str; 2] = ["free_times", "invite"];
/// Tools whose names contain these are never lent: their effects would outlast the errand, or start more errands.
const NEVER_LENT: [&str; 4] = ["errand", "responsibilit", "follow_up", "remember"];

pub const TOOL: Builtin = Builtin {
    group: GROUP,
    is_of_use: |run| !run.envelope.scheduled,
    ..Builtin::new::<Arguments>(
        "start_errand",
        "Take on a task with outsiders, such as finding a date or getting a quote. You then write to them, chase them \
         and report back. In that talk you know only the brief.",
        |call| Box::pin(run(call)),
    )
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The outsiders' mail addresses.
    with: Vec<String>,
    /// The task, and all that they may be told. Whole sentences copied from the sender's latest message need no confirmation.
    brief: String,
    /// Your tools that it may use, such as free_times and invite for a meeting.
    #[serde(default)]
    tools: Vec<String>,
    /// When it ends at the latest, as 2030-01-31 17:00. By default, in two weeks.
    until: Option<String>,
    /// One conversation with all of them, who then see each other. By default each has their own.
    #[serde(default)]
    together: bool,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Arguments { with, brief, tools, until, together }, run) = (call.arguments()?, call.run);
    let (message, readers) = (&run.envelope.message, run.envelope.reply_recipients());
    let principal = principal(run)?;
    let with = recipients(&with, run.config.limits.reply_recipients.get())?;
    let outsiders: Vec<_> =
        with.iter().map(Contact::email).filter(|it| *it != principal && !run.is_speakers(it)).collect();
    if outsiders.is_empty() {
        return Err(Error::refused("name somebody other than the sender."));
    } else if !(1..=BRIEF_CHARS).contains(&brief.trim().chars().count()) {
        return Err(Error::refused(format!("the brief must have 1 to {BRIEF_CHARS} characters.")));
    } else if let Some(dead) = run.suppressed(outsiders.clone()).await?.first() {
        return Err(Error::refused(format!("earlier mail to {} has bounced for good.", dead.label())));
    } else if run.speakers_errands(false).await?.len() >= MAX_OPEN {
        return Err(Error::refused(format!("there are {MAX_OPEN} open errands already.")));
    }
    let ends_at = times::ahead(run, "until", until.as_deref().unwrap_or(USUAL_LENGTH), LONGEST_DAYS)?;
    let tools = lendable(call, tools).await?;

    // If the sender copied the persona on a mail to exactly these people, the errand continues in that thread.
    let is_here = outsiders.iter().all(|it| readers.contains(it))
        && readers.iter().all(|it| outsiders.contains(it) || *it == principal);
    let principal_name = match run.persona.additions().works_for.trim() {
        name if !name.is_empty() && run.config.owner_contact.as_ref() == Some(&principal) => name.into(),
        _ => message.speaker.name.clone().unwrap_or_else(|| principal.label().into()),
    };
    let errand = |(n, outsiders): (usize, &[Contact])| {
        let route = match &run.envelope.route {
            Some(Route::Mail(route)) if is_here => route.clone(),
            _ => MailRoute::first(run.persona.sender(), outsiders, &format!("On behalf of {principal_name}"))?,
        };
        let (principal, principal_name, outsiders) = (principal.clone(), principal_name.clone(), outsiders.into());
        Some(Errand {
            id: format!("{}e{n}", call.key()),
            message: run.id().to_string(),
            persona: run.persona.id().into(),
            thread: is_here.then(|| run.thread().to_string()),
            state: ErrandState::Open,
            terms: Terms {
                principal,
                principal_name,
                outsiders,
                brief: brief.trim().into(),
                tools: tools.clone(),
                route,
            },
            ends_at,
            outcome: None,
            answers: Vec::new(),
            awaits_answer: false,
        })
    };
    let groups = outsiders.chunks(if together || is_here { outsiders.len() } else { 1 });
    let mut errands: Vec<_> = groups.enumerate().filter_map(errand).collect();
    if let Some(other) = run.find_errand().await?.filter(|it| is_here && !it.errand.id.starts_with(&call.key())) {
        return Err(Error::refused(format!("this conversation has an errand already, {}.", other.errand.id)));
    }

    let own_words = written(message);
    let is_named =
        |it: &Contact| readers.contains(it) || addresses_in(&own_words).any(|one| Contact::email(&one) == *it);
    let is_as_given = is_copied_from(&brief, &own_words)
        && outsiders.iter().all(is_named)
        && tools.iter().all(|tool| FOR_MEETINGS.contains(&&**tool))
        && (is_here || call.background.is_speakers_alone(run, message));
    if is_as_given {
        run.add_errands(errands, None).await?;
        let next =
            if is_here { "Your reply is its first mail." } else { "You write to them next, in a run of its own." };
        return Ok(Done::text(format!(
            "The errand has begun, and lasts until {}. {next}",
            run.persona.zone().in_full(ends_at)
        )));
    }
    errands.iter_mut().for_each(|errand| errand.state = ErrandState::Proposed);
    let ticket = Ticket::generate();
    let request =
        letters::request(run.persona, &errands, &ticket).ok_or(Error::refused("the sender cannot be asked."))?;
    run.add_errands(errands, Some((ticket, request))).await?;
    Ok(Done::text("Not begun yet: the sender is asked to confirm the brief, in a separate message. Say so."))
}

/// Returns the errand's principal, who will get its questions and its report.
fn principal(run: &Context<'_>) -> Result<Contact, Error> {
    let speaker = &run.envelope.message.speaker;
    let contact = match speaker.trust {
        _ if run.envelope.scheduled => None,
        Trust::Operator => run.config.owner_contact.as_ref(),
        Trust::Proven => Some(&speaker.contact).filter(|it| it.channel() == EMAIL || it.is_chat()),
        _ => None,
    };
    contact.cloned().ok_or(Error::refused("only a proven person who can be written to can give an errand."))
}

/// Validates the tools to lend. A principal can lend only tools that they may use themselves.
async fn lendable(call: &Invocation<'_>, mut tools: Vec<String>) -> Result<Vec<String>, Error> {
    tools.iter_mut().for_each(|tool| *tool = tool.trim().into());
    // Every errand has these tools anyway.
    tools.retain(|tool| ![super::ASK.name, super::END.name, "no_reply", "tell_owner"].contains(&&**tool));
    for name in &tools {
        let is_lasting = Tool::builtin(name).is_some() && NEVER_LENT.iter().any(|part| name.contains(part));
        match Tool::find(call.run, name).await {
            Ok(tool) if !is_lasting && tool.permit(call.run, call.exposure).is_ok() => {}
            Err(failed @ Error::Failed(_)) => return Err(failed),
            _ => return Err(Error::refused(format!("an errand cannot have the tool {name:?}. Leave it out."))),
        }
    }
    Ok(tools)
}
