//! Mail from the gateway to an errand's principal. Text written by a model appears only as a quote.

use crate::outgoing::{to_person, verbatim};
use crate::persona::Persona;
use crate::store::{Errand, ErrandState, Parcel};
use crate::ticket::Ticket;

/// Builds the mail that asks the principal to confirm `errands`, which differ only in their outsiders.
pub fn request(persona: &Persona, errands: &[Errand], ticket: &Ticket) -> Option<Parcel> {
    let Errand { terms, ends_at, .. } = errands.first()?;
    let outsiders: String = errands.iter().map(|errand| verbatim(&errand.outsiders_in_words())).collect();
    let tools = if terms.tools.is_empty() { "(none)".into() } else { terms.tools.join(", ") };
    let text = format!(
        "{ticket}: answer with `yes` or `no` as the first line. Until you do, nothing is sent for this errand.\n\n\
         {} would write to:\n\n{outsiders}\nThey could be told all of this, and nothing else of yours:\n\n{}\n\
         Until {}, their answers could make it use these tools, with your rights:\n\n{}",
        persona.profile.name(),
        verbatim(&format!("Subject: {}\n\n{}", terms.route.subject, terms.brief)),
        persona.zone().in_full(*ends_at),
        verbatim(&tools),
    );
    to_person(persona, &terms.principal, Some(ticket), "Confirm an errand", text)
}

/// Builds the mail that asks the principal a question. `is_proven` applies to the outsider's mail that led to it.
pub fn question(
    persona: &Persona,
    errand: &Errand,
    ticket: &Ticket,
    question: &str,
    is_proven: bool,
) -> Option<Parcel> {
    let warning = if is_proven { "" } else { " Their last mail is unproven, so somebody else may have written it." };
    let text = format!(
        "{ticket}: all that you write in answer, above the quote and a `--` line, may be told to them. Files are not passed on.{warning}\n\n{}",
        verbatim(question)
    );
    let subject = format!("A question about the errand with {}", errand.outsiders_in_words());
    to_person(persona, &errand.terms.principal, Some(ticket), &subject, text)
}

pub fn report(persona: &Persona, errand: &Errand, outcome: &str) -> Option<Parcel> {
    let text = format!("{} reports:\n\n{}\n{}", persona.profile.name(), verbatim(outcome), reminder_of(errand));
    let subject = format!("The errand with {} has ended", errand.outsiders_in_words());
    to_person(persona, &errand.terms.principal, None, &subject, text)
}

pub fn expiry(persona: &Persona, errand: &Errand) -> Option<Parcel> {
    let why = match errand.state {
        ErrandState::Proposed => "You did not confirm it, so nobody was written to.",
        _ if let Some(outcome) = &errand.outcome => outcome,
        _ if errand.awaits_answer => "It was waiting for your answer to a question.",
        _ => "It was not reported as settled by its end date.",
    };
    let how = if errand.outcome.is_some() { "failed" } else { "run out of time" };
    let subject = format!("The errand with {} has {how}", errand.outsiders_in_words());
    to_person(persona, &errand.terms.principal, None, &subject, format!("{why}\n\n{}", reminder_of(errand)))
}

fn reminder_of(errand: &Errand) -> String {
    format!("Its brief was:\n\n{}", verbatim(&errand.terms.brief))
}
