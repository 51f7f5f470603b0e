//! The errand that a run is part of, and the rights that the run then has.

use std::ops::Deref;

use super::Context;
use crate::envelope::Contact;
use crate::identity;
use crate::persona::Roles;
use crate::store::{Errand, ErrandState, Parcel, Question, Result, Role, Terms};
use crate::ticket::Ticket;

/// Tools that an outsider's run has in addition to the lent ones.
const ALWAYS: [&str; 4] = ["no_reply", "tell_owner", "ask_principal", "end_errand"];
const MAX_QUESTIONS: u32 = 10;

pub(crate) struct ActiveErrand {
    pub errand: Errand,
    /// The principal's current role, so that a right they have lost is no longer lent.
    pub principals_role: Role,
    /// The speaker is an outsider, and not the principal.
    pub is_outsiders: bool,
}

impl Deref for ActiveErrand {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.errand.terms
    }
}

impl Context<'_> {
    /// Returns the errand as it was when the run began.
    pub fn errand(&self) -> Option<&ActiveErrand> {
        self.errand.as_ref()
    }

    pub fn outsiders_errand(&self) -> Option<&ActiveErrand> {
        self.errand().filter(|errand| errand.is_outsiders)
    }

    /// Finds an errand in this thread whose brief may be shown to every reader of the reply.
    pub async fn find_errand(&self) -> Result<Option<ActiveErrand>> {
        let speaker = &self.envelope.message.speaker.contact;
        for errand in self.gateway.hub.errand_in(&self.thread, &self.id).await? {
            let is_outsiders = errand.terms.outsiders.contains(speaker);
            let is_principals = self.is_proven() && self.is_speakers(&errand.terms.principal);
            let is_included = |reader: &Contact| reader == speaker || errand.includes(reader);
            if (is_outsiders || is_principals) && self.envelope.readers().iter().all(is_included) {
                let principals_role = identity::role_of(self.gateway, errand.terms.principal.clone()).await?;
                return Ok(Some(ActiveErrand { errand, principals_role, is_outsiders }));
            }
        }
        Ok(None)
    }

    /// Returns whether the run is granted `tool`. In an errand, the outsider's own role is ignored.
    pub fn may_use(&self, tool: &str, group: Option<&str>, default: Roles) -> bool {
        let roles = self.persona.grants().roles(tool, group, default);
        let Some(errand) = self.outsiders_errand() else { return roles.include(self.standing.role, self.is_proven()) };
        let is_lent = errand.tools.iter().any(|lent| lent == tool) && self.is_proven();
        (is_lent || ALWAYS.contains(&tool)) && roles.include(errand.principals_role, true)
    }

    /// Returns this persona's errands whose principal is the speaker. An admin gets all of the persona's errands.
    pub async fn speakers_errands(&self, all: bool) -> Result<Vec<Errand>> {
        let mut errands = self.gateway.hub.errands(all).await?;
        let is_theirs = |errand: &Errand| self.standing.is_admin() || self.is_speakers(&errand.terms.principal);
        errands.retain(|errand| self.is_proven() && errand.persona == self.persona.id() && is_theirs(errand));
        Ok(errands)
    }

    pub async fn add_errands(&self, errands: Vec<Errand>, request: Option<(Ticket, Parcel)>) -> Result<()> {
        self.gateway.hub.add_errands(errands, request).await
    }

    pub async fn ask_principal(&self, errand: &Errand, question: Question, mail: Parcel) -> Result<bool> {
        self.gateway.hub.ask_principal(errand, question, mail, MAX_QUESTIONS).await
    }

    pub async fn end_errand(
        &self,
        errand: &Errand,
        state: ErrandState,
        outcome: String,
        report: Option<Parcel>,
    ) -> Result<bool> {
        self.gateway.hub.end_errand(errand.id.clone(), (state, Some(outcome)), Some(self.id.to_string()), report).await
    }
}
