//! Asks the relay to keep copies of recent mail for a standby, and to delete the copies of mail that was erased here.

use std::time::Duration;

use anyhow::Result;
use postal::frame::account::Question;
use postal::key::PublicKey;

use super::{account, claims};
use crate::config::RelayUrl;
use crate::gateway::Gateway;
use crate::store;

const GRANTED: &str = "relay keeps";
const LOOK_EVERY: Duration = Duration::from_secs(60);
/// This keeps a request within the relay's limit of 16 KiB.
const IDS_IN_A_REQUEST: u32 = 200;
/// The relay deletes expired copies once an hour, and its clock may differ from ours.
const EXPIRY_MARGIN: i64 = 2 * store::HOUR;

/// Returns for how many seconds the relay has agreed to keep copies, or `None` if it has not been asked.
pub(crate) async fn granted(gateway: &Gateway) -> store::Result<Option<u32>> {
    gateway.hub.state(GRANTED).await
}

/// Asks the relay to keep copies. This must run before each login, because the relay applies the request at login.
pub(super) async fn request(gateway: &Gateway, url: &RelayUrl, relay: PublicKey) -> Result<()> {
    let (seconds, before) = (gateway.additions().standby.relay_keeps(), granted(gateway).await?);
    if seconds == 0 && before.unwrap_or(0) == 0 {
        return Ok(());
    }
    let question = Question::Keep { token: claims::token(gateway, relay).await?, seconds };
    let now = match account::post(gateway, url, relay, &question).await {
        Err(error) if account::is_unknown_question(&error) => 0,
        answer => serde_json::from_value(answer?["seconds"].take())?,
    };
    if before != Some(now) {
        gateway.hub.set_state(GRANTED, now).await?;
    }
    Ok(())
}

/// Links a relay copy to its message or parcel, so that erasing the message or parcel also deletes the copy.
pub(super) async fn note(gateway: &Gateway, copy: String, of: Option<String>) -> store::Result<()> {
    if gateway.additions().standby.relay_keeps() == 0 { Ok(()) } else { gateway.hub.note_relay_copy(copy, of).await }
}

/// Keeps asking the relay to delete the copies of erased mail, for as long as the link runs.
pub(super) async fn follow_erasures(gateway: &Gateway) {
    let mut woken = gateway.woken.subscribe();
    while gateway.additions().standby.relay_keeps() > 0 {
        if let Err(error) = forget_orphans(gateway).await {
            tracing::warn!(error = format!("{error:#}"), "cannot have the relay delete its copies of erased mail");
        }
        let _ = tokio::time::timeout(LOOK_EVERY, woken.changed()).await;
    }
}

async fn forget_orphans(gateway: &Gateway) -> Result<()> {
    let kept_for = granted(gateway).await?.unwrap_or(0);
    let expired = store::now() - i64::from(gateway.additions().standby.relay_keeps()) * 1000 - EXPIRY_MARGIN;
    loop {
        let copies = gateway.hub.orphaned_copies(IDS_IN_A_REQUEST).await?;
        let is_last = copies.len() < IDS_IN_A_REQUEST as usize;
        if !copies.is_empty()
            && kept_for > 0
            && let (url, Some(relay)) = account::reach(gateway).await?
        {
            let token = claims::token(gateway, relay).await?;
            account::post(gateway, url, relay, &Question::Forget { token, copies: copies.clone() }).await?;
        }
        gateway.hub.drop_copy_notes(copies, expired).await?;
        if is_last {
            return Ok(());
        }
    }
}
