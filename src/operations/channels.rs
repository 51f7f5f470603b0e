//! Listing the personas' bots and mailboxes with their connection state.

use serde::Serialize;

use crate::channels::bridges::ChannelStatus;
use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::store::Result;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bound {
    pub id: String,
    pub name: String,
    pub kind: &'static str,
    pub persona: String,
    pub persona_name: String,
    #[serde(flatten)]
    pub standing: ChannelStatus,
}

impl Bound {
    pub fn id(persona: &str, name: &str) -> String {
        format!("{persona}/{name}")
    }

    pub fn is_well(&self) -> bool {
        self.standing.connected && self.standing.send_error.is_none()
    }

    pub fn describe(&self) -> String {
        match &self.standing {
            ChannelStatus { connected: true, send_error: Some(error), .. } => {
                format!("connected, but cannot send: {error}")
            }
            ChannelStatus { connected: true, .. } => "connected".into(),
            ChannelStatus { error: Some(error), .. } => format!("not connected: {error}"),
            _ => "not connected yet".into(),
        }
    }
}

pub async fn list(gateway: &Gateway) -> Result<Vec<Bound>> {
    let (mut bound, instance) = (Vec::new(), Instance::running(&gateway.workspace));
    for persona in gateway.personas.all() {
        for (name, channel) in &persona.profile.channels {
            let last = ChannelStatus::read(gateway, persona.id(), name).await?;
            let standing = match &instance {
                Some(instance) if last.since >= Some(instance.started_at) => last,
                Some(_) => ChannelStatus { account: last.account, ..ChannelStatus::default() },
                None => ChannelStatus {
                    account: last.account,
                    error: Some("the gateway is stopped".into()),
                    ..ChannelStatus::default()
                },
            };
            let (id, persona_name) = (Bound::id(persona.id(), name), persona.profile.name().into());
            bound.push(Bound {
                id,
                name: name.clone(),
                kind: channel.kind(),
                persona: persona.id().into(),
                persona_name,
                standing,
            });
        }
    }
    Ok(bound)
}

/// Describes how outgoing mail is sent, leaving out any password in the smarthost's URL.
pub fn way_out(gateway: &Gateway) -> String {
    let usual = match (&gateway.config.outbound.smtp, &gateway.config.relay.url) {
        (Some(url), _) => format!("by smarthost {}", url.rsplit('@').next().unwrap_or_default()),
        (None, Some(url)) => format!("by relay {url}"),
        (None, None) => format!("into {}", gateway.workspace.maildir().join("new").display()),
    };
    match gateway.personas.all().iter().any(|persona| persona.mailboxes().next().is_some()) {
        true => format!("through the mailbox that was written to, and otherwise {usual}"),
        false => usual,
    }
}
