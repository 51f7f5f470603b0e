//! What a message gets: a run, a draft, a colleague's attention or a wait. Nothing here is final until committed.

use std::time::Duration;

use postal::address::Address;
use postal::retry::Failure;

use super::notices;
use crate::envelope::{EMAIL, Envelope, Handling, Route, Said};
use crate::gateway::Gateway;
use crate::harness::{self, HandOff, Reply, Run};
use crate::identity::{self, Standing};
use crate::model::Image;
use crate::oversight::answers::{self, Verdict};
use crate::oversight::{self, drafts, hand_off};
use crate::persona::Persona;
use crate::store::identities::BLOCKED;
use crate::store::{CallStatus, Commit, HeldCall, IdentityId, Job, Proposal, Role};
use crate::ticket::Ticket;
use crate::{memory, outgoing};

pub enum Next {
    Commit(Box<Commit>),
    /// For the operator to let through.
    Hold(String),
    Wait(Duration, String),
}

pub async fn decide(gateway: &Gateway, persona: &Persona, job: &mut Job) -> Result<Next, Failure> {
    if !job.envelope.handling.is_sequel()
        && !matches!(job.envelope.handling, Handling::TakeOver(_))
        && let Some(verdict) = answers::act_on(gateway, persona, job).await?
    {
        return Ok(Ending::new(gateway, persona, job).after(verdict));
    }
    match job.envelope.handling.clone() {
        Handling::Say(said) => Ok(Ending::new(gateway, persona, job).with_reply(said).remembered(None).into()),
        Handling::Propose(said) => {
            let standing = identity::resolve(gateway, persona, &job.envelope).await?;
            Ok(Ending::new(gateway, persona, job).with_reply_or_draft(&standing, said).remembered(None).into())
        }
        Handling::Witness | Handling::TakeOver(_) => {
            read_attachments(gateway, persona, job).await?;
            Ok(Ending::new(gateway, persona, job).into())
        }
        Handling::Perform(held) => perform(gateway, persona, job, held).await,
        Handling::Hold(reason) => Ok(Next::Hold(reason)),
        Handling::OverBudget(budget) => {
            gateway.notify(notices::over_budget(job, &budget)).await?;
            Ok(Next::Hold(format!("the reply budget for {budget} is spent")))
        }
        Handling::Run | Handling::Keep(_) => run(gateway, persona, job).await,
    }
}

pub async fn read_attachments(gateway: &Gateway, persona: &Persona, job: &mut Job) -> Result<Vec<Image>, Failure> {
    let (files, takes_images) = (&mut job.envelope.message.attachments, gateway.model_of(persona).takes_images());
    harness::store_attachments(gateway, persona.id(), &job.id, files, Some(takes_images)).await
}

async fn run(gateway: &Gateway, persona: &Persona, job: &mut Job) -> Result<Next, Failure> {
    let standing = identity::resolve(gateway, persona, &job.envelope).await?;
    if standing.role == Role::Blocked {
        return Ok(Ending::new(gateway, persona, job).set_aside(BLOCKED));
    }
    if let Some(answer) = identity::answer_link(gateway, persona.id(), &job.id, &job.envelope).await? {
        return Ok(Ending::new(gateway, persona, job)
            .with_reply(answer.to_owned().into())
            .set_aside("a /link command"));
    }
    if let Some(colleague) = gateway.hub.handed_to(&job.thread).await? {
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
    let token_budgets = oversight::token_budgets(gateway, persona, &job.envelope.message.speaker, &standing);
    if let Some((budget, delay)) = gateway.hub.spent_tokens(token_budgets.clone()).await? {
        gateway.notify(notices::out_of_tokens(job, &budget)).await?;
        return Ok(Next::Wait(delay, format!("the daily budget of {} is spent", budget.name)));
    }

    let images = read_attachments(gateway, persona, job).await?;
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
    if let Some(Reply { text, attachments, .. }) = answer.reply
        // A person may have taken the thread over during the run.
        && gateway.hub.handed_to(&job.thread).await?.is_none()
    {
        ending = ending.with_reply_or_draft(&standing, Said { attachments, ..text.into() });
    }
    Ok(Next::Commit(Commit { report: Some(report), trace: Some(answer.trace), token_budgets, ..ending.commit }.into()))
}

/// Nobody has just asked for what a scheduled run sends.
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

async fn perform(gateway: &Gateway, persona: &Persona, job: &Job, held: HeldCall) -> Result<Next, Failure> {
    let Job { id, thread, envelope, .. } = job;
    let standing = &identity::resolve(gateway, persona, envelope).await?;
    let run = Run { gateway, persona, id, thread, envelope, standing, images: Vec::new() };
    let result = run.perform(held.call).await?;
    if result.status != CallStatus::Done {
        gateway.notify(notices::not_performed(job, &held.description, &result.text)).await?;
    }
    Ok(Ending::new(gateway, persona, job).into())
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
        Self::Commit(ending.commit.into())
    }
}

impl<'a> Ending<'a> {
    fn new(gateway: &'a Gateway, persona: &'a Persona, job: &'a Job) -> Self {
        Self { gateway, persona, job, commit: Commit::default() }
    }

    fn with_reply(mut self, said: Said) -> Self {
        let Job { id, thread, envelope, .. } = self.job;
        for (n, route) in envelope.also.iter().enumerate() {
            let (id, route) = (format!("{id}x{n}"), Route::Chat(route.clone()));
            let (parcel, record) = outgoing::reply(self.persona, &id, thread, &envelope.message, &route, said.clone());
            self.commit.parcels.push(parcel);
            self.commit.outcome.records.push(record);
        }
        let (parcel, record) = match &envelope.route {
            Some(route) => {
                let (parcel, record) = outgoing::reply(self.persona, id, thread, &envelope.message, route, said);
                (Some(parcel), record)
            }
            None => (None, outgoing::unsent(self.persona, id, thread, &envelope.message, said)),
        };
        self.commit.parcels.extend(parcel);
        self.commit.outcome.records.push(record);
        self
    }

    fn with_reply_or_draft(self, standing: &Standing, said: Said) -> Self {
        match oversight::needs_approval(self.gateway, self.persona, standing, &self.job.envelope.reply_recipients()) {
            true => self.with_draft(said),
            false => self.with_reply(said),
        }
    }

    /// The message's words are remembered for `speaker`, if they have just written them.
    fn remembered(mut self, speaker: Option<IdentityId>) -> Self {
        let speaker = speaker.filter(|_| !self.job.envelope.scheduled);
        self.commit.aftermath = memory::aftermath(self.gateway, self.job, speaker);
        self
    }

    fn with_draft(mut self, said: Said) -> Self {
        let (id, ticket, proposal) = (format!("{}d", self.job.id), Ticket::generate(), Proposal::Reply(said));
        self.ask_owner(&id, &ticket, &proposal);
        self.commit.draft = Some((id, ticket, proposal));
        self
    }

    async fn with_held_calls(mut self) -> Result<Self, Failure> {
        for draft in self.gateway.hub.drafts_of(&self.job.id).await? {
            self.ask_owner(&draft.id, &draft.ticket, &draft.proposal);
        }
        Ok(self)
    }

    fn ask_owner(&mut self, draft: &str, ticket: &Ticket, proposal: &Proposal) {
        let request = drafts::request(self.gateway, self.persona, (draft, ticket), &self.job.envelope, proposal);
        self.commit.parcels.extend(request);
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
