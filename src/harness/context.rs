//! Everything that a run and its tools can access. The gateway is private, and reads are limited to the run's audience.

mod calendar;
mod errands;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::Run;
use crate::config::{Config, HttpTools};
use crate::envelope::{AttachedFile, Contact, Envelope, Message, Trust};
use crate::gateway::{Gateway, Notice};
use crate::identity::{self, Standing};
use crate::ids::{MessageId, ThreadId};
use crate::knowledge::{Excerpts, Knowledge, Question};
use crate::mail::Attachment;
use crate::memory::{self, Hit};
use crate::model::{self, Image, Request, Response};
use crate::persona::Persona;
use crate::store::memory::{Memory, Note, RunSource, Scope};
use crate::store::{Filed, FollowUp, HeldCall, History, MailSearch, Parcel, Record, Relation, Result, Role, ToolEvent};
use crate::{judge, oversight};

pub(crate) struct Context<'a> {
    gateway: &'a Gateway,
    /// The speaker's role and audience, which decide what the run may read. Private so that a tool cannot replace them.
    standing: &'a Standing,
    id: MessageId,
    thread: ThreadId,
    pub config: &'a Config,
    pub persona: &'a Persona,
    pub envelope: &'a Envelope,
    pub images: &'a [Image],
    /// A file has been received in the conversation.
    pub has_files: bool,
    errand: Option<errands::ActiveErrand>,
    is_held_by_rule: bool,
    /// The message id and step of each held call whose approval or rejection started this run.
    continued: Vec<(String, u32)>,
}

impl<'a> From<&'a Run<'a>> for Context<'a> {
    fn from(Run { gateway, persona, id, thread, envelope, standing, images }: &'a Run<'a>) -> Self {
        let (id, thread) = (MessageId::from(*id), ThreadId::from(*thread));
        let (config, has_files) = (&gateway.config, !envelope.message.attachments.is_empty());
        let (errand, is_held_by_rule, continued) = Default::default();
        Self {
            gateway,
            standing,
            id,
            thread,
            config,
            persona,
            envelope,
            images,
            has_files,
            errand,
            is_held_by_rule,
            continued,
        }
    }
}

impl<'a> Context<'a> {
    pub async fn load(run: &'a Run<'a>) -> Result<Self> {
        let (hub, mut context) = (&run.gateway.hub, Self::from(run));
        context.errand = context.find_errand().await?;
        context.is_held_by_rule = hub.is_held_by_rule(run.id).await?;
        if run.envelope.scheduled {
            context.continued = hub.continued_calls(run.id).await?;
        }
        Ok(context)
    }
}

/// Facts about the run and its speaker.
impl Context<'_> {
    /// Returns the id of the message being answered.
    pub fn id(&self) -> &MessageId {
        &self.id
    }

    pub fn thread(&self) -> &ThreadId {
        &self.thread
    }

    pub fn standing(&self) -> &Standing {
        self.standing
    }

    pub fn is_proven(&self) -> bool {
        self.envelope.message.speaker.trust >= Trust::Proven
    }

    /// Returns whether the speaker wrote `message`. Unproven mail from the speaker's address does not count.
    pub fn is_by_speaker(&self, message: &Message) -> bool {
        message.speaker.trust >= Trust::Proven && self.is_speakers(&message.speaker.contact)
    }

    pub fn is_speakers(&self, contact: &Contact) -> bool {
        let speaker = &self.envelope.message.speaker;
        let mut members = self.standing.audience.members().iter();
        *contact == speaker.contact
            || self.standing.is_admin() && self.config.owner_contact.as_ref() == Some(contact)
            || members.any(|member| member.contacts.contains(&speaker.contact) && member.contacts.contains(contact))
    }

    pub fn needs_approval(&self, recipients: &[Contact]) -> bool {
        self.is_held_by_rule || oversight::needs_approval(self.gateway, self.persona, self.standing, recipients)
    }

    pub fn is_held_by_rule(&self) -> bool {
        self.is_held_by_rule
    }

    /// Returns whether this run was started by the approval or rejection of the given call.
    pub fn continues(&self, message: &str, step: u32) -> bool {
        self.continued.iter().any(|call| (&*call.0, call.1) == (message, step))
    }

    /// Returns whether the speaker is proven and every other reader of the reply is an admin.
    pub async fn is_in_private(&self) -> Result<bool> {
        let others = identity::roles_of_other_readers(self.gateway, self.envelope).await?;
        Ok(self.is_proven() && others.iter().all(|role| *role == Role::Admin))
    }

    pub fn http_tools(&self) -> &HttpTools {
        &self.gateway.additions().tools
    }

    pub fn workspace_root(&self) -> &Path {
        self.gateway.workspace.root()
    }

    /// Returns the folder to which the file tools are confined.
    pub fn files_folder(&self) -> PathBuf {
        self.gateway.workspace.memory_of(self.persona.id()).join("files")
    }

    pub fn model(&self) -> model::Choice<'_> {
        self.gateway.choice_of(self.persona)
    }

    pub async fn abilities(&self) -> std::result::Result<model::Abilities, model::Error> {
        self.gateway.models.abilities(self.model()).await
    }

    pub async fn judge(
        &self,
        material: serde_json::Value,
        questions: &[String],
    ) -> anyhow::Result<(Vec<judge::Answer>, model::Usage)> {
        judge::ask(self.gateway, self.persona, material, questions).await
    }

    pub async fn ask(&self, request: &Request) -> std::result::Result<Response, model::CallError> {
        self.gateway.models.ask(self.model(), request).await
    }
}

/// Reads, limited to what the run's audience may see.
impl Context<'_> {
    /// Returns the latest messages before this one, oldest first, and the tool calls that were made for them.
    pub async fn earlier(&self, limit: u32) -> Result<(Vec<Record>, Vec<ToolEvent>)> {
        let threads = self.gateway.hub.related_threads(&self.thread).await?;
        // A thread takes the id of its first message, so equal ids mean that there is no history to read.
        if threads.len() == 1 && *self.thread == *self.id {
            return Ok(Default::default());
        }
        self.gateway.hub.await_filing(&threads, &self.id).await?;
        let (history, audience) = (self.history().await?, &self.standing.audience);
        let is_own = |filed: &Filed| filed.record.id == *self.id || filed.relation.job.as_ref() == Some(&self.id);
        let turns = history.turns_in(threads, audience, limit).await?.into_iter();
        let records: Vec<_> = turns.filter(|filed| !is_own(filed)).map(|filed| filed.record).collect();
        let records = self.gateway.hub.without_undelivered(records).await?;
        let events = history.tool_events(records.iter().map(|record| record.id.clone()).collect(), audience).await?;
        Ok((records, events))
    }

    /// Returns the latest photos in `history`, which must come from [`Self::earlier`].
    pub async fn earlier_photos(&self, history: &[Record]) -> Vec<(String, Image)> {
        if !self.gateway.model_of(self.persona).takes_images() {
            return Vec::new();
        }
        super::files::earlier_photos(
            &self.gateway.workspace.attachments_of(self.persona.id()),
            history,
            self.images.len(),
        )
        .await
    }

    /// Returns how many of the speaker's earlier messages this run must also answer.
    pub async fn unanswered(&self) -> Result<u32> {
        if self.persona.additions().answer_together { self.gateway.hub.left_to(&self.id).await } else { Ok(0) }
    }

    pub async fn search_mail(&self, search: MailSearch) -> Result<Vec<Record>> {
        let (hub, found) = (&self.gateway.hub, self.history().await?.search(search, &self.standing.audience).await?);
        hub.record_sources(&self.id, found.iter().map(|record| RunSource::Mail(record.thread.clone())).collect())
            .await?;
        hub.without_undelivered(found).await
    }

    /// Returns the operator's corrections for `thread`, or `None` if nothing said in it has been withdrawn.
    pub async fn corrections(&self, thread: &str) -> Result<Option<Vec<Memory>>> {
        let withdrawals = self.gateway.hub.withdrawals_from(thread).await?;
        if withdrawals.is_empty() {
            return Ok(None);
        }
        let scope = Scope::memories(&self.standing.audience, Some(self.persona.id()));
        let ids = withdrawals.iter().filter_map(|withdrawal| withdrawal.correction).collect();
        self.gateway.hub.recall(&scope, ids).await.map(Some)
    }

    /// Returns the summaries and memories for the prompt.
    pub async fn remembered(&self, query: &str) -> Result<memory::Context> {
        let Standing { audience, identity, .. } = self.standing;
        memory::Context::gather(self.gateway, self.persona.id(), audience, *identity, &self.thread, query).await
    }

    pub async fn recall(&self, query: &str, limit: usize) -> Result<Vec<Hit>> {
        let scope = Scope::memories(&self.standing.audience, Some(self.persona.id()));
        let hits = memory::search(self.gateway, &scope, query, limit, memory::PATIENCE).await?;
        let sources = hits.iter().map(|hit| RunSource::Memory(hit.memory.id)).collect();
        self.gateway.hub.record_sources(&self.id, sources).await.map(|()| hits)
    }

    /// Returns the persona's knowledge, without any folder that is restricted to roles which a reader lacks.
    pub async fn knowledge(&self) -> Result<Knowledge> {
        let knowledge = Knowledge::current(self.gateway, self.persona).await;
        if !knowledge.has_limits() {
            return Ok(knowledge);
        }
        // The other readers count as proven: whoever sent the message,
        // only the owners of their addresses get the reply.
        let others = identity::roles_of_other_readers(self.gateway, self.envelope).await?;
        let readers = others.into_iter().map(|role| (role, true)).chain([(self.standing.role, self.is_proven())]);
        // The principal counts as a reader, because the errand's questions and report go to them.
        let readers = readers.chain(self.errand.as_ref().map(|errand| (errand.principals_role, true)));
        Ok(knowledge.for_readers(&readers.collect::<Vec<_>>()))
    }

    pub fn has_knowledge_to_search(&self) -> bool {
        let knowledge = Knowledge::at_hand(self.gateway, self.persona);
        knowledge.has_several_articles() || knowledge.whole(self.config.prompt.knowledge).is_none()
    }

    /// Searches `knowledge`, which must come from [`Self::knowledge`].
    pub async fn search_knowledge(
        &self,
        knowledge: &Arc<Knowledge>,
        question: Question,
        tokens: usize,
        except: Option<&str>,
    ) -> Vec<Excerpts> {
        knowledge.search(self.gateway, question, tokens, except).await
    }

    /// Returns the hand-written part of `active.md`, which any audience may see.
    pub fn notes(&self) -> anyhow::Result<String> {
        memory::notes(&self.gateway.workspace, self.persona.id())
    }

    /// Returns the contacts that are suppressed after a hard bounce.
    pub async fn suppressed(&self, contacts: Vec<Contact>) -> Result<Vec<Contact>> {
        self.gateway.hub.suppressed(contacts).await
    }

    /// Loads an attachment. `file` must belong to the current message or to one from [`Self::earlier`].
    pub async fn received(&self, file: &AttachedFile) -> std::io::Result<Attachment> {
        let path =
            self.gateway.workspace.attachments_of(self.persona.id()).join(file.file.as_deref().unwrap_or_default());
        let (name, media_type) = (file.name.clone(), file.media_type.clone());
        Ok(Attachment { name, media_type, charset: None, bytes: tokio::fs::read(path).await? })
    }

    pub async fn has_foreign_file(&self, digests: Vec<[u8; 32]>) -> Result<bool> {
        self.history().await?.has_foreign_file(digests).await
    }

    pub async fn journal<T: serde::de::DeserializeOwned + Send + 'static>(&self) -> Result<Vec<T>> {
        self.gateway.hub.journal(&self.id).await
    }

    async fn history(&self) -> Result<History> {
        self.gateway.histories.of(self.persona.id()).await
    }
}

/// Writes that a run may make.
impl Context<'_> {
    /// Writes a step to the run's journal. Returns false if the message has been erased in the meantime.
    pub async fn append_journal<T>(&self, step: usize, entry: T, parcel: Option<Parcel>) -> Result<bool>
    where
        T: serde::Serialize + Send + 'static,
    {
        self.gateway.hub.append_journal(&self.id, step, entry, parcel).await
    }

    pub async fn hold_call(&self, step: usize, call: HeldCall) -> Result<()> {
        self.gateway.hub.hold_call(&self.id, step, call).await
    }

    /// Writes the message to history, so that its tool calls can be filed with it. Returns false if it has been erased.
    pub async fn file_message(&self) -> Result<bool> {
        let Some(mut job) = self.gateway.hub.job(&self.id).await? else { return Ok(false) };
        job.envelope.message.clone_from(&self.envelope.message);
        self.history().await?.file(vec![job.record(None)]).await.map(|()| true)
    }

    /// Writes the run's tool calls, and the mail that they sent, to history.
    pub async fn file_calls(&self, events: Vec<ToolEvent>, sent: Vec<Record>) -> Result<()> {
        let (history, relation) = (self.history().await?, Relation { job: Some(self.id.clone()), answers: None });
        if !sent.is_empty() {
            history.file_related(sent.into_iter().map(|record| (record, relation.clone())).collect()).await?;
        }
        history.file_tool_events(events).await
    }

    pub async fn remember(&self, note: Note) -> Result<()> {
        self.gateway.hub.remember(vec![note]).await.map(drop)
    }

    /// Schedules a follow-up and returns its due time, or `None` if the quota is used up.
    pub async fn set_follow_up(&self, follow_up: FollowUp, quota: u32) -> Result<Option<DateTime<Utc>>> {
        self.gateway.hub.set_follow_up(&self.id, follow_up, quota).await
    }

    pub async fn mark_foreign_file(&self, digest: [u8; 32]) -> Result<()> {
        self.history().await?.mark_foreign_file(digest).await
    }

    /// Queues `parcel`. Returns false if one of the daily `budgets` is used up.
    pub async fn send_within(&self, parcel: Parcel, budgets: Vec<(String, u32)>) -> Result<bool> {
        self.gateway.hub.send_within(&self.id, parcel, budgets).await
    }

    /// Saves the previous text of a persona file, so that the console can restore it.
    pub async fn keep_version(&self, piece: &str, text: String) -> Result<()> {
        self.gateway.hub.keep_version(self.persona.id(), piece, text, false).await
    }

    pub async fn notify(&self, notice: Notice) -> Result<()> {
        self.gateway.notify(notice).await
    }
}
