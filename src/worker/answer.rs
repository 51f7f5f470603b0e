//! Decides what a message gets: a run, a draft, a hand-off or a wait. Nothing here is final until it is committed.

use postal::retry::Failure;

use super::commit_builder::{CommitBuilder, Next};
use super::{burst, notices};
use crate::byte_budget::Room;
use crate::envelope::{EMAIL, Envelope, Handling, Route, Said};
use crate::gateway::Gateway;
use crate::harness::{self, HandOff, Reply, Run};
use crate::identity::{self, Settled, Standing};
use crate::model::Image;
use crate::oversight::{self, answers};
use crate::persona::Persona;
use crate::store::identities::BLOCKED;
use crate::store::{self, Commit, Job, NoTokens, Reservation, Role, Ruling};
use crate::{errands, rules};

/// How many copies of an image are in memory: the run's, the prompt's, and the base64 and JSON forms for the model.
const COPIES_OF_AN_IMAGE: usize = 8;

const AWAITS_APPROVAL: &str = "This waits for a person's approval. I will answer here once they have decided.";

/// The memory and tokens that a job reserves until it has committed.
pub struct Held {
    pub memory: Room,
    pub tokens: Option<Reservation>,
}

pub async fn decide(
    gateway: &Gateway,
    persona: &Persona,
    job: &mut Job,
    ruling: Option<Ruling>,
    held: &mut Held,
) -> Result<Next, Failure> {
    if ruling.is_none()
        && !matches!(job.envelope.handling, Handling::TakeOver(_))
        && let Some(verdict) = answers::act_on(gateway, persona, job).await?
    {
        return Ok(CommitBuilder::new(gateway, persona, job).after(verdict));
    }
    if !errands::admit(gateway, job).await? {
        return Ok(CommitBuilder::new(gateway, persona, job).set_aside("its errand has ended"));
    }
    let settled = identity::settle(gateway, persona, &mut job.envelope).await?;
    match job.envelope.handling.clone() {
        _ if ruling == Some(Ruling::Answered) => {
            read_attachments(gateway, persona, job).await?;
            Ok(CommitBuilder::new(gateway, persona, job).remembered(settled.standing.identity).into())
        }
        Handling::Witness | Handling::TakeOver(_) => {
            read_attachments(gateway, persona, job).await?;
            Ok(CommitBuilder::new(gateway, persona, job).into())
        }
        Handling::Hold(reason) => Ok(Next::Hold(reason)),
        Handling::OverBudget(budget) => {
            gateway.notify(notices::over_budget(job, &budget)).await?;
            Ok(Next::Hold(format!("the reply budget for {budget} is spent")))
        }
        _ => run(gateway, persona, job, settled, ruling == Some(Ruling::ForceRunResult), held).await,
    }
}

pub async fn read_attachments(gateway: &Gateway, persona: &Persona, job: &mut Job) -> Result<Vec<Image>, Failure> {
    let (files, takes_images) = (&mut job.envelope.message.attachments, gateway.model_of(persona).takes_images());
    harness::store_attachments(gateway, persona.id(), &job.id, files, Some(takes_images)).await
}

/// Handles a message that may get a run. `insisted` means that the operator asked for the run, which overrides anything
/// that would otherwise prevent it.
async fn run(
    gateway: &Gateway,
    persona: &Persona,
    job: &mut Job,
    settled: Settled,
    insisted: bool,
    held: &mut Held,
) -> Result<Next, Failure> {
    let Settled { mut standing, payer } = settled;
    if standing.role == Role::Blocked {
        if !insisted {
            return Ok(CommitBuilder::new(gateway, persona, job).set_aside(BLOCKED));
        }
        standing.role = Role::Stranger;
    }
    let has_model = gateway.has_model(persona);
    if has_model && let Some(answer) = identity::answer_link(gateway, persona.id(), &job.id, &job.envelope).await? {
        return Ok(CommitBuilder::new(gateway, persona, job)
            .with_reply(answer.to_owned().into())
            .set_aside("a /link command"));
    }
    let steering = rules::apply(gateway, persona, job, &standing, insisted).await?;
    if let Some(colleague) = gateway.hub.colleague_for(&job.id).await?.filter(|_| !insisted) {
        read_attachments(gateway, persona, job).await?;
        let mut builder = CommitBuilder::new(gateway, persona, job);
        // Only a colleague reached by mail needs a copy. One at the console or in the persona's mailbox sees it there.
        if colleague.channel() == EMAIL {
            builder = builder
                .with_hand_off(&standing, &colleague.address().parse().map_err(Failure::permanent)?, None)
                .await?;
        }
        return Ok(builder.remembered(standing.identity).into());
    }
    let referral = steering.referral.as_ref();
    if let Some(referral) = referral.filter(|it| it.is_at_once || !has_model) {
        return refer(gateway, persona, job, &standing, referral).await;
    } else if steering.is_silent || !has_model {
        read_attachments(gateway, persona, job).await?;
        return Ok(CommitBuilder::new(gateway, persona, job).remembered(standing.identity).into());
    }
    if job.envelope.scheduled {
        leave_out_bounced(gateway, &mut job.envelope).await?;
    }
    if referral.is_none() && burst::leave_to_next(gateway, persona, job).await? {
        return Ok(CommitBuilder::new(gateway, persona, job).remembered(standing.identity).into());
    }
    let (lane, source) = gateway.hub.lane_of(&job.id).await?;
    let mut token_budgets = oversight::token_budgets(gateway, persona, &payer, &standing);
    token_budgets.extend(oversight::lane_budgets(gateway, persona, lane, source.as_deref()));
    let reservation = gateway.hub.reserve_tokens(&token_budgets, gateway.config.prompt.total() as u64).await?;
    if let (Err(_), Some(referral)) = (&reservation, referral) {
        return refer(gateway, persona, job, &standing, referral).await;
    }
    match reservation {
        Ok(reservation) => held.tokens = Some(reservation),
        Err(NoTokens::Reserved) => return Ok(Next::Defer("runs under way may need the tokens that are left")),
        Err(NoTokens::Spent(budget, delay)) => {
            gateway.notify(notices::out_of_tokens(job, &budget)).await?;
            return Ok(Next::Wait(delay, format!("the daily budget of {} is spent", budget.name)));
        }
    }

    let images = read_attachments(gateway, persona, job).await?;
    held.memory.shrink_to(images.iter().map(|image| image.bytes.len() * COPIES_OF_AN_IMAGE).sum());
    let Job { id, thread, envelope, .. } = &*job;
    let answer = Run { gateway, persona, id, thread, envelope, standing: &standing, images }.answer_with_review().await;
    let (mut answer, mut review) = match (answer, referral) {
        (Err(_), Some(referral)) => return refer(gateway, persona, job, &standing, referral).await,
        (answer, _) => answer?,
    };
    if let (None, Some(rules::ForcedHandOff { to, note, reply, .. })) = (&answer.hand_off, referral) {
        answer.hand_off = Some(HandOff { to: to.clone(), note: note.clone() });
        (answer.reply, review.faults) = (Some(Reply { text: reply.clone(), ..Reply::default() }), Vec::new());
    }
    let report = answer.report;
    tracing::info!(report.input_tokens, report.output_tokens, report.millis, "answered");
    // A mail that is not a reply to another, such as a digest, takes the subject that the run gave it.
    if let Some(Route::Mail(route)) = &mut job.envelope.route
        && let Some(subject) = answer.reply.as_ref().and_then(|reply| reply.subject.clone())
        && job.envelope.message.channel != EMAIL
    {
        route.subject = subject;
    }
    let mut builder = CommitBuilder::new(gateway, persona, job).remembered(standing.identity);
    if let Some(HandOff { to, note }) = &answer.hand_off {
        let waiting = if answer.holds_calls {
            "\nAn action for this waits for approval. You will hear if it is made."
        } else {
            ""
        };
        builder = builder.with_hand_off(&standing, to, Some(&format!("{note}{waiting}"))).await?;
    }
    if answer.holds_calls {
        builder = builder.with_held_calls().await?;
        // The reply is written after the decision. In a chat, silence until then would look like a failure.
        let is_awaited = job.envelope.message.channel != EMAIL && !job.envelope.scheduled;
        if answer.hand_off.is_none() {
            answer.reply = None;
            builder = if is_awaited { builder.with_reply(AWAITS_APPROVAL.to_owned().into()) } else { builder };
        }
    }
    let reply = answer
        .reply
        .filter(|it| !it.text.is_empty() || !it.attachments.is_empty())
        .map(|Reply { text, attachments, .. }| Said { attachments, ..text.into() });
    let reply = match reply {
        Some(said) if steering.is_trusted && review.faults.is_empty() => builder.unless_held_by_rule(said).await?,
        Some(said) => builder.reply_or_draft(&standing, said, review.faults).await?,
        None => Default::default(),
    };
    let reply = Some(Box::new(store::Answer { gap: review.gap, ..reply }));
    let commit = Commit { report: Some(report), trace: Some(answer.trace), token_budgets, ..builder.commit };
    Ok(Next::Commit(commit.into(), reply))
}

/// Hands the conversation to a colleague, and tells the writer so with the operator's configured text.
async fn refer(
    gateway: &Gateway,
    persona: &Persona,
    job: &mut Job,
    standing: &Standing,
    rules::ForcedHandOff { to, note, reply, .. }: &rules::ForcedHandOff,
) -> Result<Next, Failure> {
    read_attachments(gateway, persona, job).await?;
    let builder = CommitBuilder::new(gateway, persona, job).remembered(standing.identity);
    let builder = builder.with_hand_off(standing, to, Some(note)).await?;
    let reply = if reply.is_empty() {
        None
    } else {
        Some(builder.reply_or_draft(standing, reply.clone().into(), Vec::new()).await?)
    };
    Ok(Next::Commit(builder.commit.into(), reply.map(Box::new)))
}

/// Removes recipients that have hard-bounced. A scheduled run's mail is unsolicited, so it must not go to them again.
async fn leave_out_bounced(gateway: &Gateway, envelope: &mut Envelope) -> Result<(), Failure> {
    let bounced = gateway.hub.suppressed(envelope.reply_recipients()).await?;
    if let Some(Route::Mail(route)) = &mut envelope.route {
        route.leave_out(&bounced);
        if route.to.is_empty() && route.cc.is_empty() {
            let next =
                envelope.also.pop().ok_or(Failure::permanent("earlier mail to its recipients has bounced for good"))?;
            envelope.route = Some(Route::Chat(next));
        }
    }
    Ok(())
}
