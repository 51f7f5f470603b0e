//! Exports all data held on a person. It leaves out messages that they were not party to, so it can be handed to them.

use anyhow::Result;
use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::gateway::Gateway;
use crate::store::Direction;
use crate::store::erasure::Traces;
use crate::store::identities::Identity;

pub async fn export(gateway: &Gateway, identity: Identity) -> Result<Value> {
    let (hub, traces) = (&gateway.hub, Traces::of(&identity)?);
    hub.file_accepted(&gateway.histories, None).await?;
    let mut messages = Vec::new();
    for persona in gateway.histories.personas() {
        for (record, tool_events) in gateway.histories.of(&persona).await?.held_on(&traces).await? {
            let is_theirs = record.direction == Direction::Inbound && traces.wrote(&record.message);
            // The original mail includes the attachments.
            let original = if is_theirs { hub.original(&record.id).await? } else { None };
            let mut entry = json!(record);
            entry["at"] = json!(chrono::DateTime::from_timestamp_millis(record.at));
            entry["persona"] = json!(persona);
            entry["toolEvents"] = json!(if is_theirs { tool_events } else { Vec::new() });
            entry["originalBase64"] = json!(original.map(|raw| BASE64.encode(&raw)));
            messages.push(entry);
        }
    }
    let mut held = json!({
        "identity": identity,
        "memories": hub.memories(Some(identity.id), None, u32::MAX).await?,
        "summaries": hub.summaries_read_by(identity.contacts()).await?,
        "messages": messages,
    });
    for (name, rows) in hub.held_on(identity.id, &traces).await? {
        held[name] = rows.into();
    }
    Ok(held)
}
