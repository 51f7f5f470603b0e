//! Handles the owner's or a colleague's reply to a mail with a ticket. No model reads the reply.

use std::time::Duration;

use super::hand_off;
use crate::envelope::{Envelope, Said, Trust};
use crate::gateway::{Gateway, Notice};
use crate::identity;
use crate::ids::MessageId;
use crate::outgoing::verbatim;
use crate::persona::Persona;
use crate::store::{self, Approver, Decision, Draft, Handed, Job, Teammate};
use crate::team::{self, Need, Scope};
pub use crate::ticket::Verdict;
use crate::ticket::{QUOTE_IN_THE_WAY, Ticket, first_line};
use crate::work::Outbound;

const NOT_PROVEN: &str = "A mail in your name answered a draft or a hand-off. Nothing was done, because it did not pass \
    SPF or DKIM for your domain. Use the console, or ask whoever runs your mail to set those up.";

/// Acts on a reply to a ticket. Returns `None` if the job's message does not answer one of our tickets.
pub async fn act_on(gateway: &Gateway, persona: &Persona, job: &Job) -> store::Result<Option<Verdict>> {
    let Some(ticket) = Ticket::answered_by(&job.envelope.message) else { return Ok(None) };
    let speaker = &job.envelope.message.speaker;
    let claimed = team::writing_as(gateway, &speaker.contact).await?;
    let member = claimed.as_ref().filter(|_| speaker.trust >= Trust::Proven);
    let verdict = if let Some(draft) = gateway.hub.draft_with(ticket.clone()).await? {
        on_draft(gateway, persona, job, member, &draft).await?
    } else if let Some((answered, handed)) = gateway.hub.handed_message(ticket.clone()).await? {
        on_handed(gateway, job, member, answered, handed).await?
    } else if let Some(verdict) = crate::errands::answers::act_on(gateway, job, ticket.clone()).await? {
        verdict
    } else if job.envelope.message.in_reply_to == Some(format!("<{ticket}@{}>", persona.sender().domain())) {
        // This must not reach a model, which would take a bare "approve" for an order and might claim to have obeyed.
        Verdict::NotDone("what you were asked about has been erased or has expired".into())
    } else {
        return Ok(None);
    };
    if matches!(verdict, Verdict::Unauthorised) {
        gateway.notify(unauthorised(job)).await?;
        // The notice goes to the member's known address, not to a reply address that a forger could choose.
        if let Some(claimed) = claimed.filter(|it| it.address != team::owner(gateway).address) {
            let (topic, subject) = (format!("unproven answer {}", claimed.address), "Your answer was not acted on");
            let parcel = team::mail::notice(gateway, persona, &claimed, subject, NOT_PROVEN.into());
            gateway.hub.notice(topic, Duration::from_secs(3600), subject.into(), parcel).await?;
        }
    }
    Ok(Some(verdict))
}

async fn on_draft(
    gateway: &Gateway,
    persona: &Persona,
    job: &Job,
    member: Option<&Teammate>,
    draft: &Draft,
) -> store::Result<Verdict> {
    // The reply route is ignored when the role is resolved, because only the team has the ticket.
    let unanswerable = Envelope { route: None, ..job.envelope.clone() };
    if !identity::resolve(gateway, persona, &unanswerable).await?.is_admin()
        && let Some(refusal) = refusal_for(member, &draft.envelope.persona)
    {
        return Ok(refusal);
    }
    let approve = |text| Decision::Approve { text, even_if_stale: false };
    let (word, rest) = first_line(job.envelope.message.own_words());
    let next_word = rest.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_lowercase();
    let has_condition = ["but", "however", "except", "only", "if", "unless", "change"].contains(&&*next_word);
    let (decision, done) = match word.as_str() {
        // Text below the answer is taken for a signature, unless it starts like a condition.
        "approve" | "approved" | "yes" | "ok" | "send" if has_condition => {
            return Ok(Verdict::NotDone(
                "there seems to be a condition below your answer; use `edit` to change the text".into(),
            ));
        }
        "approve" | "approved" | "yes" | "ok" | "send" => (approve(None), "it approved a draft"),
        "reject" | "rejected" | "no" => (Decision::Reject, "it rejected a draft"),
        "edit" if rest.is_empty() => return Ok(Verdict::NotDone("there is no text below `edit`".into())),
        "edit" if Ticket::within(rest).is_some() => return Ok(Verdict::NotDone(QUOTE_IN_THE_WAY.into())),
        "edit" => (approve(Some(rest.into())), "it edited and approved a draft"),
        _ => return Ok(Verdict::NotDone("the first line must be `approve`, `reject` or `edit`, alone".into())),
    };
    let attachments = if word == "edit" { hand_off::attachments(gateway, job).await? } else { Vec::new() };
    let settler = Approver {
        who: Some(job.envelope.message.speaker.contact.label().to_lowercase()),
        mail: Some(job.id.clone()),
        attachments,
    };
    let decided = gateway.hub.settle_draft(&draft.id, decision, settler).await?;
    Ok(decided.map_or_else(|why| Verdict::NotDone(why.to_string()), |()| Verdict::Done(done)))
}

async fn on_handed(
    gateway: &Gateway,
    job: &Job,
    member: Option<&Teammate>,
    answered: MessageId,
    handed: Handed,
) -> store::Result<Verdict> {
    let message = &job.envelope.message;
    let is_colleague = message.speaker.trust >= Trust::Proven && message.speaker.contact == handed.colleague;
    if let Some(refusal) = refusal_for(member, &handed.envelope.persona).filter(|_| !is_colleague) {
        return Ok(refusal);
    }
    let record =
        async |action| gateway.hub.record_action(message.speaker.contact.label(), action, Some(&handed.thread)).await;
    let text = message.own_words().trim();
    if first_line(text).0 == "resume" {
        gateway.hub.resume_conversation(answered).await?;
        record("gave it back to the persona").await?;
        return Ok(Verdict::Done("it handed a thread back"));
    }
    let attachments = hand_off::attachments(gateway, job).await?;
    let obstacle = match () {
        () if handed.envelope.route.is_none() => "that message has no sender to answer",
        () if text.is_empty() && attachments.is_empty() => "it has no text",
        () if Ticket::within(text).is_some() => QUOTE_IN_THE_WAY,
        () => {
            let said = Said { text: text.into(), attachments, author: Some(message.speaker.contact.clone()) };
            let outbound = Outbound::answering(Some(answered), &handed.envelope, said);
            gateway.hub.send(outbound, Some(handed.thread.as_str().into()), job.id.clone()).await?;
            record("replied by mail").await?;
            return Ok(Verdict::Done("it was passed on as a colleague's answer"));
        }
    };
    Ok(Verdict::NotDone(obstacle.into()))
}

/// Returns why the writer may not act for `persona`, if so. `member` is the member that the writer is proven to be.
fn refusal_for(member: Option<&Teammate>, persona: &str) -> Option<Verdict> {
    match member {
        Some(member) => {
            member.permit(Need::Work, Scope::Persona(persona)).err().map(|why| Verdict::NotDone(why.to_string()))
        }
        None => Some(Verdict::Unauthorised),
    }
}

fn unauthorised(job: &Job) -> Notice {
    Notice {
        topic: format!("unauthorised answer {}", job.envelope.persona),
        quiet: Duration::from_secs(3600),
        persona: Some(job.envelope.persona.clone()),
        subject: "An answer to a draft or hand-off was not acted on".into(),
        text: format!(
            "{}\nIt must come from the person who was asked or from a current member of the team, and pass aligned SPF or DKIM. \
             `protege draft` works without that.",
            verbatim(&format!("From: {}", job.envelope.message.speaker.describe()))
        ),
    }
}
