//! Retrying, releasing and dropping queue entries.

use anyhow::Result;

use crate::gateway::Gateway;
use crate::store::Teammate;
use crate::team::{Need, Scope};

#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// Retries an entry now, or releases it if it is held.
    Retry,
    Drop,
}

pub(crate) enum Entries<'a> {
    Named(Vec<String>),
    /// Every entry that is waiting, failed or quarantined. A retry skips hard bounces.
    Retryable,
    /// Every held entry whose sender or reason contains this text.
    Held(&'a str),
}

#[derive(Default)]
pub(crate) struct Settled {
    pub done: Vec<String>,
    /// The entries that were skipped because they are in progress, have left the queue, or have hard-bounced.
    pub missed: Vec<String>,
}

pub(crate) async fn settle(
    gateway: &Gateway,
    actor: &Teammate,
    action: Action,
    entries: Entries<'_>,
) -> Result<Settled> {
    let (hub, spares_bounces) = (&gateway.hub, matches!(entries, Entries::Retryable));
    if !matches!(entries, Entries::Named(_)) {
        actor.permit(Need::Administer, Scope::AllPersonas)?;
    }
    let mut ids = match entries {
        Entries::Named(ids) => ids,
        Entries::Retryable => hub.stumbled().await?,
        Entries::Held(text) => hub.held(text).await?,
    };
    ids.dedup();
    let mut settled = Settled::default();
    for written in ids {
        let id = written.trim().to_lowercase();
        if !actor.is_admin() {
            let persona = place_of(gateway, &id).await?.0;
            actor.permit(Need::Work, persona.as_deref().map_or(Scope::AllPersonas, Scope::Persona))?;
        }
        let is_done = match action {
            Action::Retry if spares_bounces => hub.retry_unless_refused(&id).await?,
            Action::Retry => hub.retry(&id).await?,
            Action::Drop => hub.drop_entry(&id).await?,
        };
        if is_done { &mut settled.done } else { &mut settled.missed }.push(written);
    }
    Ok(settled)
}

/// Returns the persona and the thread of a message or a parcel. The thread is `None` for a notice.
pub(crate) async fn place_of(gateway: &Gateway, id: &str) -> Result<(Option<String>, Option<String>)> {
    let hub = &gateway.hub;
    Ok(match hub.locate(&hub.message_behind(id).await?.unwrap_or(id.into())).await? {
        Some((persona, thread, _)) => (Some(persona), Some(thread)),
        None => (hub.persona_of_parcel(id).await?, None),
    })
}
