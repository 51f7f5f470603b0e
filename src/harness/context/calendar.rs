//! A run's access to the persona's invitations.

use super::Context;
use crate::calendar::Span;
use crate::store::{Invitation, Parcel, Result};

impl Context<'_> {
    /// Returns the errand's invitations in an outsider's run,
    /// all of them for an admin, and otherwise the speaker's own.
    pub async fn invitations(&self) -> Result<Vec<Invitation>> {
        let mut invitations = self.gateway.hub.invitations(self.persona.id()).await?;
        invitations.retain(|it| match self.outsiders_errand() {
            Some(engagement) => it.errand.as_ref() == Some(&engagement.errand.id),
            None => self.standing.is_admin() || self.is_proven() && self.is_speakers(&it.host),
        });
        Ok(invitations)
    }

    /// Returns the UID and time of each of the persona's meetings that is not cancelled.
    pub async fn booked_times(&self) -> Result<Vec<(String, Span)>> {
        let invitations = self.gateway.hub.invitations(self.persona.id()).await?.into_iter();
        Ok(invitations.filter(|it| !it.is_cancelled).map(|it| (it.uid, (it.start, it.end))).collect())
    }

    /// Returns whether the call with this key already queued its mail, before a crash.
    pub async fn has_sent(&self, key: &str) -> Result<bool> {
        self.gateway.hub.has_parcel(key).await
    }

    pub async fn save_invitation(&self, invitation: Invitation, mail: Parcel) -> Result<()> {
        self.gateway.hub.save_invitation(&self.id, invitation, Some(mail)).await
    }
}
