//! An opened workspace: the configuration, personas and stores that the server and the commands share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use crate::config::{Additions, Config, SummaryModel};
use crate::envelope::{Arrival, Contact, EMAIL};
use crate::model::{self, Models};
use crate::outgoing;
use crate::persona::{Persona, Registry};
use crate::store::identities::Known;
use crate::store::identities::Meeting;
use crate::store::{self, Accepted, ArrivalContext, Histories, Hub, Parcel, Purpose};
use crate::workspace::Workspace;

pub struct Gateway {
    pub workspace: Workspace,
    pub config: Config,
    pub personas: Registry,
    pub hub: Hub,
    pub histories: Histories,
    pub models: Models,
    /// Changes when a command in another process has changed the store.
    pub woken: watch::Sender<()>,
}

/// Something that the owner should hear of.
#[derive(Clone)]
pub struct Notice {
    /// The key for rate limiting: the owner gets at most one notice for each topic within `quiet`.
    pub topic: String,
    pub quiet: Duration,
    /// The persona that the notice is about. It is also the preferred sender.
    pub persona: Option<String>,
    pub subject: String,
    /// Markdown. Pass what others wrote through [`outgoing::verbatim`].
    pub text: String,
}

impl Gateway {
    pub fn open(workspace: Workspace) -> Result<Arc<Self>> {
        let config = workspace.config()?;
        Self::with_config(workspace, config)
    }

    pub fn with_config(workspace: Workspace, config: Config) -> Result<Arc<Self>> {
        Self::with_domains(workspace, config, Vec::new())
    }

    /// Opens the gateway with `more` domains besides those in `other_domains`.
    pub(crate) fn with_domains(workspace: Workspace, config: Config, more: Vec<String>) -> Result<Arc<Self>> {
        let workspace = workspace.read_additions()?;
        let others = workspace.additions().other_domains.iter().map(|domain| domain.0.clone()).chain(more);
        Ok(Arc::new(Self {
            hub: Hub::open(&workspace.memory())?,
            personas: Registry::open_for(workspace.personas(), config.mail_domain.clone(), others.collect()),
            histories: Histories::new(workspace.memory()),
            models: Models::new(),
            woken: watch::Sender::new(()),
            workspace,
            config,
        }))
    }

    /// Returns the settings that [`Config`] has no field for.
    pub(crate) fn additions(&self) -> &Additions {
        self.workspace.additions()
    }

    /// Accepts a message. Every channel must go through here. On success, the message is on disk and will be handled.
    pub async fn accept(&self, arrival: Arrival) -> store::Result<Vec<Accepted>> {
        self.accept_under(arrival, ArrivalContext::default()).await
    }

    /// Works like [`Self::accept`], for a channel that knows more about the arrival.
    pub(crate) async fn accept_under(
        &self,
        arrival: Arrival,
        mut circumstances: ArrivalContext,
    ) -> store::Result<Vec<Accepted>> {
        let personas = arrival.envelopes.iter().filter_map(|envelope| self.personas.get(&envelope.persona));
        circumstances.without_model = personas.filter(|it| !self.has_model(it)).map(|it| it.id().into()).collect();
        let speaker = arrival.envelopes.first().map(|envelope| &envelope.message.speaker.contact);
        let is_persona = speaker.is_some_and(|speaker| self.persona_at(speaker).is_some());
        let meeting = Meeting { trust_names: self.config.identities.trust_names, is_persona };
        let accepted = self.hub.accept_under(arrival, circumstances, self.config.limits, meeting).await?;
        for Accepted { id, persona, duplicate } in &accepted {
            tracing::info!(id, persona, duplicate, "accepted");
        }
        Ok(accepted)
    }

    /// Returns the persona whose mail address `contact` is, if any.
    pub fn persona_at(&self, contact: &Contact) -> Option<Arc<Persona>> {
        self.personas.at(&contact.address().parse().ok().filter(|_| contact.channel() == EMAIL)?)
    }

    pub fn model_of<'a>(&'a self, persona: &'a Persona) -> &'a model::Settings {
        persona.profile.model.as_ref().unwrap_or(&self.config.model)
    }

    /// Returns whether the persona has a model. One without a model is an inbox, whose mail another program answers.
    pub(crate) fn has_model(&self, persona: &Persona) -> bool {
        !self.model_of(persona).is_none()
    }

    /// Returns the persona's model together with its tuning, which [`Self::model_of`] leaves out.
    pub(crate) fn choice_of<'a>(&'a self, persona: &'a Persona) -> model::Choice<'a> {
        match &persona.profile.model {
            Some(settings) => model::Choice { settings, tuning: persona.additions().model.unwrap_or_default() },
            None => self.usual_choice(),
        }
    }

    /// Returns the model that summarises and learns for the persona.
    pub(crate) fn memory_model_of(&self, persona: &Persona) -> (model::Settings, model::Tuning) {
        let own = self.choice_of(persona);
        match &self.additions().memory.0 {
            Some(SummaryModel::Elsewhere(settings)) => (settings.clone(), Default::default()),
            // The name refers to the workspace's provider, so it does not apply to a persona with its own model.
            Some(SummaryModel::Named(name)) if persona.profile.model.is_none() => {
                let tuning = model::Tuning { api: own.tuning.api, ..Default::default() };
                (model::Settings { name: Some(name.clone()), ..own.settings.clone() }, tuning)
            }
            _ => (own.settings.clone(), own.tuning),
        }
    }

    pub(crate) fn usual_choice(&self) -> model::Choice<'_> {
        model::Choice { settings: &self.config.model, tuning: self.additions().model }
    }

    /// Checks the persona's model, and downloads it if it is the embedded one.
    pub async fn prepare_model(&self, persona: &Persona) -> Result<()> {
        let model = self.choice_of(persona);
        model.check().map_err(anyhow::Error::msg)?;
        self.models.prepare(&model).await
    }

    /// Returns whether the persona can send on the owner's channel.
    pub fn reaches_owner(&self, persona: &Persona) -> bool {
        match &self.config.owner_contact {
            Some(owner) if owner.is_chat() => persona.channel_of_kind(owner.channel()).is_some(),
            _ => self.config.delivers_outside() || persona.mailboxes().next().is_some(),
        }
    }

    /// Sends a notice to the owner, if there is one. The log and `status` show the notice either way.
    pub async fn notify(&self, notice: Notice) -> store::Result<()> {
        let mut senders = notice.persona.and_then(|id| self.personas.get(&id)).into_iter().chain(self.personas.all());
        let sender = senders.clone().find(|persona| self.reaches_owner(persona)).or_else(|| senders.next());
        let parcel = sender.and_then(|sender| {
            outgoing::to_owner(&self.config, &sender, None, &notice.subject, notice.text, Vec::new())
        });
        self.post_notice(notice.topic, notice.quiet, notice.subject, parcel).await
    }

    /// Works like [`Self::notify`], for when the relay may refuse mail from the notice's persona. It prefers a chat
    /// that is linked to the owner, then a mailbox, then another persona.
    pub(crate) async fn notify_past_relay(&self, notice: Notice) -> store::Result<()> {
        let personas = self.personas.all();
        let owner =
            self.config.owner_contact.iter().map(|owner| Known { contact: owner.clone(), agent: None }).collect();
        let chats = self.hub.identities_at(owner).await?.into_iter().flatten().flat_map(|owner| owner.contacts());
        let by_bot =
            |chat: Contact| personas.iter().find_map(|it| outgoing::direct(it, &chat, &notice.subject, &notice.text));
        if let Some(parcel) = chats.filter(Contact::is_chat).find_map(by_bot) {
            let parcel = Parcel { purpose: Purpose::Notice, ..parcel };
            return self.post_notice(notice.topic, notice.quiet, notice.subject, Some(parcel)).await;
        }
        let is_other = |persona: &&Arc<Persona>| notice.persona.as_deref() != Some(persona.id());
        let sender = personas.iter().find(|it| it.mailboxes().next().is_some()).or(personas.iter().find(is_other));
        self.notify(Notice { persona: sender.map(|sender| sender.id().into()).or(notice.persona.clone()), ..notice })
            .await
    }

    async fn post_notice(
        &self,
        topic: String,
        quiet: Duration,
        subject: String,
        parcel: Option<Parcel>,
    ) -> store::Result<()> {
        if self.hub.notice(topic, quiet, subject.clone(), parcel).await? {
            tracing::warn!(notice = subject);
        }
        Ok(())
    }
}
