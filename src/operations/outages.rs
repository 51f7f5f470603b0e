//! What keeps mail from being answered or delivered right now.

use super::models;
use crate::channels::relay;
use crate::counting::counted;
use crate::gateway::Gateway;
use crate::model::{Choice, Health};
use crate::store::{self, Direction};

/// Returns what is wrong with a model, or `None` if no fault is known. Only the process that calls the model sees
/// failed calls.
pub fn of_model(gateway: &Gateway, model: Choice<'_>) -> Option<String> {
    match gateway.models.health(model) {
        Health::NotCalledYet | Health::Answering(_) => model.check().err(),
        Health::Hanging => Some("it has been asked, and is not answering".into()),
        Health::Failing(words) => Some(words),
    }
}

/// Describes how many messages await a retry in this direction, and the most common reason.
pub async fn in_queue(gateway: &Gateway, direction: Direction) -> store::Result<Option<String>> {
    let goal = if direction == Direction::Outbound { "to be delivered" } else { "for an answer" };
    let describe = |(count, why)| format!("{} {goal}: {why}", counted(count, "message waits", "messages wait"));
    Ok(gateway.hub.stalled(direction).await?.map(describe))
}

/// Returns one sentence for each current outage.
pub async fn all(gateway: &Gateway) -> store::Result<Vec<String>> {
    let mut found = Vec::from_iter(in_queue(gateway, Direction::Inbound).await?);
    if found.is_empty() {
        let is_hanging = |persona: &_| matches!(gateway.models.health(gateway.choice_of(persona)), Health::Hanging);
        let hanging = models::users(gateway).into_iter().filter(|persona| is_hanging(persona));
        found.extend(
            hanging.map(|persona| format!("The model {} is not answering.", gateway.model_of(&persona).describe())),
        );
    }
    found.extend(in_queue(gateway, Direction::Outbound).await?);
    if relay::RelayStatus::read(gateway).await?.is_some_and(|relay| !relay.connected) {
        found.push("The relay is not connected, so mail waits there.".into());
    }
    if !gateway.hub.is_writable().await {
        found.push("The store cannot commit, so senders are told to try later.".into());
    }
    Ok(found)
}
