//! Builds the outcome of a job for an inbound message.

use std::time::Duration;

use postal::address::Address;
use postal::retry::Failure;

use crate::checks::Fault;
use crate::envelope::Said;
use crate::gateway::Gateway;
use crate::identity::Standing;
use crate::ids::MessageId;
use crate::oversight::answers::Verdict;
use crate::oversight::{self, drafts, hand_off};
use crate::persona::Persona;
use crate::store::{Answer, Commit, IdentityId, Job};
use crate::work::Outbound;
use crate::{memory, outgoing};

pub enum Next {
    /// The commit, and the persona's own answer, which is dropped if a person has stepped in meanwhile.
    Commit(Box<Commit>, Option<Box<Answer>>),
    /// The job is held until the operator releases it.
    Hold(String),
    Wait(Duration, String),
    /// The job is retried shortly, because memory or tokens are not available right now.
    Defer(&'static str),
}

/// A builder for a job's commit.
pub struct CommitBuilder<'a> {
    gateway: &'a Gateway,
    persona: &'a Persona,
    job: &'a Job,
    pub commit: Commit,
}

impl From<CommitBuilder<'_>> for Next {
    fn from(builder: CommitBuilder<'_>) -> Self {
        Self::Commit(builder.commit.into(), None)
    }
}

impl<'a> CommitBuilder<'a> {
    pub fn new(gateway: &'a Gateway, persona: &'a Persona, job: &'a Job) -> Self {
        Self { gateway, persona, job, commit: Commit::default() }
    }

    /// Adds a reply with a fixed text, which needs no approval.
    pub fn with_reply(mut self, said: Said) -> Self {
        self.commit.add(self.reply(said));
        self
    }

    fn reply(&self, said: Said) -> Answer {
        let Job { id, thread, envelope, .. } = self.job;
        outgoing::render(self.persona, &MessageId::from(&**id), thread, Outbound::answering(None, envelope, said))
    }

    /// Renders `said` as a reply, or as a draft if it needs approval. `faults` are what the checks found in it.
    pub async fn reply_or_draft(&self, standing: &Standing, said: Said, faults: Vec<Fault>) -> Result<Answer, Failure> {
        let readers = self.job.envelope.reply_recipients();
        match faults.is_empty() && !oversight::needs_approval(self.gateway, self.persona, standing, &readers) {
            true => self.unless_held_by_rule(said).await,
            false => self.draft(said, faults).await,
        }
    }

    pub async fn unless_held_by_rule(&self, said: Said) -> Result<Answer, Failure> {
        match self.job.envelope.route.is_some() && self.gateway.hub.is_held_by_rule(&self.job.id).await? {
            true => self.draft(said, Vec::new()).await,
            false => Ok(self.reply(said)),
        }
    }

    async fn draft(&self, said: Said, faults: Vec<Fault>) -> Result<Answer, Failure> {
        let Self { gateway, persona, job: Job { id, thread, envelope, .. }, .. } = self;
        let readers = drafts::readers(gateway, persona, thread).await?;
        Ok(drafts::hold(gateway, persona, &readers, &MessageId::from(&**id), envelope, (said, faults)))
    }

    /// Schedules the message to be remembered for `speaker`. A scheduled message is not, as they did not just write it.
    pub fn remembered(mut self, speaker: Option<IdentityId>) -> Self {
        let speaker = speaker.filter(|_| !self.job.envelope.scheduled);
        self.commit.aftermath = memory::aftermath(self.gateway, self.job, speaker);
        self
    }

    pub async fn with_held_calls(mut self) -> Result<Self, Failure> {
        let Self { gateway, persona, job, .. } = self;
        for draft in gateway.hub.drafts_of(&job.id).await? {
            let readers = drafts::readers(gateway, persona, &job.thread).await?;
            let request = drafts::requests(
                gateway,
                persona,
                &readers,
                (&draft.id, &draft.ticket),
                &job.envelope,
                (&draft.proposal, &[]),
            );
            self.commit.parcels.extend(request);
        }
        Ok(self)
    }

    pub async fn with_hand_off(
        mut self,
        standing: &Standing,
        to: &Address,
        note: Option<&str>,
    ) -> Result<Self, Failure> {
        let (handing, parcel) = hand_off::pass_on(self.gateway, self.persona, self.job, standing, to, note).await?;
        self.commit.handing = Some(handing);
        self.commit.parcels.push(parcel);
        Ok(self)
    }

    /// Ends a job whose mail answered a ticket. The mail quotes someone else's, so it is kept out of all prompts.
    pub fn after(mut self, verdict: Verdict) -> Next {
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

    pub fn set_aside(mut self, reason: &str) -> Next {
        self.commit.outcome.set_aside = Some(reason.into());
        self.into()
    }
}
