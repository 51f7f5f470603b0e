//! The errand tools. A principal starts, lists and cancels errands; an errand's own runs ask questions and report.

mod start;

use schemars::JsonSchema;
use serde::Deserialize;

pub use self::start::TOOL as START;
use super::{Builtin, Done, Error, Invocation, NoArguments, Roles};
use crate::errands::letters;
use crate::harness::Context;
use crate::harness::conversation::defuse;
use crate::store::{Errand, ErrandState, Parcel, Question};
use crate::ticket::Ticket;

/// A role that has this grant can give errands.
const GROUP: Option<&str> = Some("errands");
const TEXT_CHARS: usize = 2_000;
const LISTED: usize = 20;
const NO_ERRAND: &str = "this conversation is not part of an open errand.";

pub const LIST: Builtin = Builtin {
    group: GROUP,
    ..Builtin::new::<NoArguments>("list_errands", "List the sender's latest errands, and how they stand.", |call| {
        Box::pin(list(call))
    })
};

pub const ASK: Builtin = Builtin {
    grant: Roles::Anyone,
    is_of_use: |run| run.outsiders_errand().is_some(),
    ..Builtin::new::<Asking>(
        "ask_principal",
        "Ask your principal what the brief does not settle. You are run again with the answer.",
        |call| Box::pin(ask(call)),
    )
};

pub const END: Builtin = Builtin {
    grant: Roles::Anyone,
    is_of_use: |run| run.errand().is_some() || gives_errands(run),
    shows: |run, argument| argument != "id" || gives_errands(run),
    ..Builtin::new::<Ending>(
        "end_errand",
        "End an errand that is settled, has failed or is called off. Its principal is told the outcome.",
        |call| Box::pin(end(call)),
    )
};

fn gives_errands(run: &Context<'_>) -> bool {
    run.may_use(START.name, START.group, START.grant)
}

fn checked(text: &str) -> Result<&str, Error> {
    let fits = (1..=TEXT_CHARS).contains(&text.trim().chars().count());
    fits.then_some(text.trim())
        .ok_or_else(|| Error::refused(format!("the text must have 1 to {TEXT_CHARS} characters.")))
}

async fn list(call: &Invocation<'_>) -> Result<Done, Error> {
    if !call.run.is_in_private().await? {
        return Err(Error::refused("errands are not listed where others read the reply."));
    }
    let line = |errand: &Errand| {
        let Errand { id, state, terms, ends_at, outcome, .. } = errand;
        let outcome = outcome.as_ref().map(|outcome| format!(" Outcome: {outcome:?}")).unwrap_or_default();
        let (with, until) = (errand.outsiders_in_words(), call.run.persona.zone().in_full(*ends_at));
        defuse(&format!("id={id} {state:?}, with {with}, until {until}. Brief: {:?}{outcome}\n", terms.brief))
    };
    let errands = call.run.speakers_errands(true).await?;
    let text: String = errands.iter().take(LISTED).map(line).collect();
    let done = Done::text(if text.is_empty() { "There are none.".into() } else { text }).private().self_made();
    // An outsider may have influenced the outcome's text, so it counts as foreign.
    Ok(if errands.iter().take(LISTED).any(|errand| errand.state == ErrandState::Done) { done.foreign() } else { done })
}

#[derive(Deserialize, JsonSchema)]
struct Asking {
    /// With all that they need to answer it, since they have not seen this conversation.
    question: String,
}

async fn ask(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Asking { question }, run, ticket) = (call.arguments()?, call.run, Ticket::generate());
    let (errand, text) = (&run.outsiders_errand().ok_or(Error::refused(NO_ERRAND))?.errand, checked(&question)?);
    let mail = letters::question(run.persona, errand, &ticket, text, run.is_proven());
    let mail = Parcel { id: call.key(), ..mail.ok_or(Error::refused("your principal cannot be reached."))? };
    let (message, envelope) = (run.id().to_string(), run.envelope.clone());
    let question = Question { id: call.key(), errand: errand.id.clone(), ticket, message, text: text.into(), envelope };
    match run.ask_principal(errand, question, mail).await? {
        true => Ok(Done::text("Asked. You are run again with the answer; until then, promise nothing.")),
        false => Err(Error::refused("this errand may ask no more questions.")),
    }
}

#[derive(Deserialize, JsonSchema)]
struct Ending {
    /// What was agreed or why it failed, with dates, figures and names.
    #[serde(default)]
    outcome: String,
    /// From `list_errands`. By default, the errand of this conversation.
    id: Option<String>,
}

async fn end(call: &Invocation<'_>) -> Result<Done, Error> {
    let (Ending { outcome, id }, run) = (call.arguments()?, call.run);
    if let Some(engagement) = run.outsiders_errand() {
        if !run.is_proven() {
            return Err(Error::refused("unproven mail ends no errand. Use ask_principal."));
        }
        let (errand, outcome) = (&engagement.errand, checked(&outcome)?);
        let report = letters::report(run.persona, errand, outcome);
        return match run.end_errand(errand, ErrandState::Done, outcome.into(), report).await? {
            true => Ok(Done::text("The errand has ended, and your principal is told.")),
            false => Err(Error::refused(NO_ERRAND)),
        };
    }
    let id = id.or_else(|| Some(run.errand()?.errand.id.clone())).ok_or(Error::refused("give the errand's id."))?;
    let errands = run.speakers_errands(true).await?;
    let errand = errands.iter().find(|it| it.id == id.trim()).ok_or(Error::refused("there is no such errand."))?;
    match run.end_errand(errand, ErrandState::Cancelled, "Called off by its principal.".into(), None).await? {
        true => Ok(Done::text("The errand is cancelled. Its outsiders are not told, and its invitations stand.")),
        false => Err(Error::refused("that errand had ended already.")),
    }
}
