//! Handles a principal's confirmation of an errand, or their answer to its question. No model is involved.

use crate::envelope::Trust;
use crate::gateway::Gateway;
use crate::mail;
use crate::store::{self, ErrandState, Job};
use crate::ticket::{QUOTE_IN_THE_WAY, Ticket, Verdict, first_line};

const ANSWER_CHARS: usize = 4_000;

/// Applies the principal's mail to the errand that `ticket` names. Returns `None` if no errand has that ticket.
pub async fn act_on(gateway: &Gateway, job: &Job, ticket: Ticket) -> store::Result<Option<Verdict>> {
    let (hub, message) = (&gateway.hub, &job.envelope.message);
    let (errands, is_question) = hub.errands_with(&ticket).await?;
    let Some(errand) = errands.first() else { return Ok(None) };
    let not_done = |why: &str| Verdict::NotDone(why.into());
    let text = mail::unquoted("", message.own_words());
    let text = text.lines().take_while(|line| line.trim() != "--").collect::<Vec<_>>().join("\n").trim().to_owned();
    Ok(Some(match (errand.state, is_question, first_line(&text).0.as_str()) {
        _ if message.speaker.trust < Trust::Proven || message.speaker.contact != errand.terms.principal => {
            Verdict::Unauthorised
        }
        (ErrandState::Done | ErrandState::Cancelled | ErrandState::Expired, ..) => not_done("that errand has ended"),
        (_, true, _) if Ticket::within(&text).is_some() => not_done(QUOTE_IN_THE_WAY),
        (_, true, _) if !(1..=ANSWER_CHARS).contains(&text.chars().count()) => {
            not_done(&format!("an answer has 1 to {ANSWER_CHARS} characters"))
        }
        (_, true, _) => hub
            .answer_question(ticket, text, job.id.clone())
            .await
            .map(|()| Verdict::Done("it answered an errand's question"))?,
        (_, _, "yes" | "ok" | "confirm" | "confirmed" | "approve") => {
            hub.confirm_errands(ticket).await.map(|()| Verdict::Done("it confirmed an errand"))?
        }
        (_, _, "no" | "cancel" | "reject") => {
            for errand in &errands {
                hub.end_errand(errand.id.clone(), (ErrandState::Cancelled, None), None, None).await?;
            }
            Verdict::Done("it cancelled an errand")
        }
        _ => not_done("the first line must be `yes` or `no`, alone"),
    }))
}
