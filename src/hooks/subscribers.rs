//! Calls the webhooks created through the API. There may be thousands, so only those with due events get a task.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postal::retry::Failure;
use tokio::task::JoinSet;

use super::webhook::Endpoint;
use super::{Receiver, Way};
use crate::gateway::Gateway;
use crate::operations::inboxes::events;
use crate::store::{HookCall, HookClaim, Webhook, insist};
use crate::web_client::guard;

const TIMEOUT: Duration = Duration::from_secs(15);
/// How many webhooks are served concurrently. A receiver that hangs occupies only one slot.
const AT_ONCE: usize = 256;

pub async fn serve(gateway: &Arc<Gateway>) {
    let (mut raised, mut woken) = (gateway.hub.new_hook_calls(), gateway.woken.subscribe());
    let (mut draining, mut busy) = (JoinSet::new(), HashMap::new());
    loop {
        let mut awaited = insist(|| gateway.hub.awaited_webhooks()).await;
        awaited.retain(|(id, _)| !busy.values().any(|busy| busy == id));
        let next_due = awaited.iter().map(|(_, wait)| *wait).filter(|wait| !wait.is_zero()).min();
        for (id, _) in awaited.into_iter().filter(|(_, wait)| wait.is_zero()).take(AT_ONCE - busy.len()) {
            busy.insert(draining.spawn(drain(gateway.clone(), id.clone())).id(), id);
        }
        tokio::select! {
            _ = raised.changed() => {}
            _ = woken.changed() => {}
            () = tokio::time::sleep(next_due.unwrap_or_default()), if next_due.is_some() => {}
            Some(ended) = draining.join_next_with_id() => drop(busy.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id))),
        }
    }
}

/// Makes the webhook's due calls in order. The webhook is reloaded for each call, since it may have been changed.
async fn drain(gateway: Arc<Gateway>, id: String) {
    while let HookClaim::Due(call) = insist(|| gateway.hub.claim_hook_call(&id)).await
        && let Some(webhook) = insist(|| gateway.hub.webhook(&id)).await.filter(|webhook| webhook.enabled)
    {
        Receiver { name: id.clone(), way: Way::Subscriber(webhook.into()), timeout: TIMEOUT }
            .attempt(&gateway, &call)
            .await;
    }
}

pub async fn post(gateway: &Gateway, webhook: &Webhook, call: &HookCall) -> Result<(), Failure> {
    let event = serde_json::from_str(&call.payload).map_err(Failure::permanent)?;
    let Some(payload) = events::render(gateway, &event).await.map_err(Failure::temporary)? else { return Ok(()) };
    // A webhook without an owner was created with an unrestricted key, so it may point at a private address.
    let allowed = match webhook.owner {
        Some(_) => &gateway.additions().inboxes.allow_private[..],
        None => std::slice::from_ref(&webhook.url),
    };
    let client = guard::client_for(&webhook.url, allowed).await.map_err(Failure::permanent)?;
    Endpoint::of(webhook, client.clone()).post(&call.id, &payload.to_string()).await
}
