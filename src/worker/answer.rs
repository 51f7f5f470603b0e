//! What a message gets: a run, a draft, a colleague's attention or a wait. Nothing here is final until committed.

use std::time::Duration;

use postal::address::Address;
use postal::retry::Failure;

use super::{burst, notices};
use crate::byte_budget::Room;
use crate::envelope::{EMAIL, Envelope, Handling, Route, Said};
use crate::gateway::Gateway;
use crate::harness::{self, HandOff, Reply, Run};
use crate::identity::{self, Settled, Standing};
use crate::ids::MessageId;
use crate::model::Image;
use crate::oversight::answers::{self, Verdict};
use crate::oversight::{self, drafts, hand_off};
use crate::persona::Persona;
use crate::store::identities::BLOCKED;
use crate::store::{Answer, Commit, IdentityId, Job, NoTokens, Reservation, Role, Ruling};
use crate::work::Outbound;
use crate::{memory, outgoing};

/// The run's own, the prompt's, and those in base64 and in JSON on the way to the model.
const COPIES_OF_AN_IMAGE: usize = 8;

pub enum Next {
    /// With the persona's own answer, which a person who steps in meanwhile makes needless.
    Commit(Box<Commit>, Option<Answer>),
    /// For the operator to let through.
    Hold(String),
    Wait(Duration, String),
    /// There is no room for it just now.
    Defer(&'static str),
}

/// What a job holds until it has committed.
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
        return Ok(Ending::new(gateway, persona, job).after(verdict));
    }
    let settled = identity::settle(gateway, persona, &mut job.envelope).await?;
    match job.envelope.handling.clone() {
        _ if ruling == Some(Ruling::Answered) => {
            read_attachments(gateway, persona, job).await?;
            Ok(Ending::new(gateway, persona, job).remembered(settled.standing.identity).into())
        }
        Handling::Witness | Handling::TakeOver(_) => {
            read_attachments(gateway, persona, job).await?;
            Ok(Ending::new(gateway, persona, job).into())
        }
        Handling::Hold(reason) => Ok(Next::Hold(reason)),
        Handling::OverBudget(budget) => {
            gateway.notify(notices::over_budget(job, &budget)).await?;
            Ok(Next::Hold(format!("the reply budget for {budget} is spent")))
        }
        _ => run(gateway, persona, job, settled, ruling == Some(Ruling::Insisted), held).await,
    }
}

pub async fn read_attachments(gateway: &Gateway, persona: &Persona, job: &mut Job) -> Result<Vec<Image>, Failure> {
    let (files, takes_images) = (&mut job.envelope.message.attachments, gateway.model_of(persona).takes_images());
    harness::store_attachments(gateway, persona.id(), &job.id, files, Some(takes_images)).await
}

/// `insisted` is set if the operator has asked for this run, whatever would otherwise keep the message from one.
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
            return Ok(Ending::new(gateway, persona, job).set_aside(BLOCKED));
        }
        standing.role = Role::Stranger;
    }
    if let Some(answer) = identity::answer_link(gateway, persona.id(), &job.id, &job.envelope).await? {
        return Ok(Ending::new(gateway, persona, job)
            .with_reply(answer.to_owned().into())
            .set_aside("a /link command"));
    }
    if let Some(colleague) = gateway.hub.colleague_for(&job.id).await?.filter(|_| !insisted) {
        read_attachments(gateway, persona, job).await?;
        let mut ending = Ending::new(gateway, persona, job);
        // Someone at the console or in the persona's own mailbox sees the message there.
        if colleague.channel() == EMAIL {
            ending = ending
                .with_hand_off(&standing, &colleague.address().parse().map_err(Failure::permanent)?, None)
                .await?;
        }
        return Ok(ending.remembered(standing.identity).into());
    }
    if job.envelope.scheduled {
        leave_out_bounced(gateway, &mut job.envelope).await?;
    }
    if burst::leave_to_next(gateway, persona, job).await? {
        return Ok(Ending::new(gateway, persona, job).remembered(standing.identity).into());
    }
    let (lane, source) = gateway.hub.lane_of(&job.id).await?;
    let mut token_budgets = oversight::token_budgets(gateway, persona, &payer, &standing);
    token_budgets.extend(oversight::lane_budgets(gateway, persona, lane, source.as_deref()));
    match gateway.hub.reserve_tokens(&token_budgets, gateway.config.prompt.total() as u64).await? {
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
    let answer = Run { gateway, persona, id, thread, envelope, standing: &standing, images }.answer().await?;
    let report = answer.report;
    tracing::info!(report.input_tokens, report.output_tokens, report.millis, "answered");
    // A mail that answers nothing, such as a digest, takes the subject that the run gave it.
    if let Some(Route::Mail(route)) = &mut job.envelope.route
        && let Some(subject) = answer.reply.as_ref().and_then(|reply| reply.subject.clone())
        && job.envelope.message.channel != EMAIL
    {
        route.subject = subject;
    }
    let mut ending = Ending::new(gateway, persona, job).remembered(standing.identity);
    if let Some(HandOff { to, note }) = &answer.hand_off {
        ending = ending.with_hand_off(&standing, to, Some(note)).await?;
    }
    if answer.holds_calls {
        ending = ending.with_held_calls().await?;
    }
    let reply = answer.reply.map(|Reply { text, attachments, .. }| Said { attachments, ..text.into() });
    let reply = match reply {
        Some(said) => Some(ending.reply_or_draft(&standing, said).await?),
        None => None,
    };
    let commit = Commit { report: Some(report), trace: Some(answer.trace), token_budgets, ..ending.commit };
    Ok(Next::Commit(commit.into(), reply))
}

/// A scheduled run writes unasked, so it leaves out the addresses whose earlier mail has bounced for good.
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

/// A job's commit, as it is put together.
struct Ending<'a> {
    gateway: &'a Gateway,
    persona: &'a Persona,
    job: &'a Job,
    commit: Commit,
}

impl From<Ending<'_>> for Next {
    fn from(ending: Ending<'_>) -> Self {
        Self::Commit(ending.commit.into(), None)
    }
}

impl<'a> Ending<'a> {
    fn new(gateway: &'a Gateway, persona: &'a Persona, job: &'a Job) -> Self {
        Self { gateway, persona, job, commit: Commit::default() }
    }

    /// For a fixed text, which needs no approval.
    fn with_reply(mut self, said: Said) -> Self {
        self.commit.add(self.reply(said));
        self
    }

    fn reply(&self, said: Said) -> Answer {
        let Job { id, thread, envelope, .. } = self.job;
        outgoing::render(self.persona, &MessageId::from(&**id), thread, Outbound::answering(None, envelope, said))
    }

    async fn reply_or_draft(&self, standing: &Standing, said: Said) -> Result<Answer, Failure> {
        let Self { gateway, persona, job: Job { id, thread, envelope, .. }, .. } = self;
        if !oversight::needs_approval(gateway, persona, standing, &envelope.reply_recipients()) {
            return Ok(self.reply(said));
        }
        let readers = drafts::readers(gateway, persona, thread).await?;
        Ok(drafts::hold(gateway, persona, &readers, &MessageId::from(&**id), envelope, said))
    }

    /// The message's words are remembered for `speaker`, if they have just written them.
    fn remembered(mut self, speaker: Option<IdentityId>) -> Self {
        let speaker = speaker.filter(|_| !self.job.envelope.scheduled);
        self.commit.aftermath = memory::aftermath(self.gateway, self.job, speaker);
        self
    }

    async fn with_held_calls(mut self) -> Result<Self, Failure> {
        let Self { gateway, persona, job, .. } = self;
        for draft in gateway.hub.drafts_of(&job.id).await? {
            let readers = drafts::readers(gateway, persona, &job.thread).await?;
            let request = drafts::requests(
                gateway,
                persona,
                &readers,
                (&draft.id, &draft.ticket),
                &job.envelope,
                &draft.proposal,
            );
            self.commit.parcels.extend(request);
        }
        Ok(self)
    }

    async fn with_hand_off(mut self, standing: &Standing, to: &Address, note: Option<&str>) -> Result<Self, Failure> {
        let (handing, parcel) = hand_off::pass_on(self.gateway, self.persona, self.job, standing, to, note).await?;
        self.commit.handing = Some(handing);
        self.commit.parcels.push(parcel);
        Ok(self)
    }

    /// The mail quotes someone else's, so it enters no prompt.
    fn after(mut self, verdict: Verdict) -> Next {
        let reason = match verdict {
            // In a chat, silence would look like a failure.
            Verdict::Done(what) if self.job.envelope.message.speaker.contact.is_chat() => {
                self = self.with_reply("Done.".to_owned().into());
                what.into()
            }
            Verdict::Done(what) => what.into(),
            Verdict::Unauthorised => "it answers a ticket without proof of being from the person asked".into(),
            Verdict::NotDone(why) => {
                self = self.with_reply(format!("Nothing was done: {why}.").into());
                why
            }
        };
        self.set_aside(&reason)
    }

    fn set_aside(mut self, reason: &str) -> Next {
        self.commit.outcome.set_aside = Some(reason.into());
        self.into()
    }
}
