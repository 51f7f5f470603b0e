//! The ways out for mail: to another of our personas, by smarthost, or into the Maildir.

use std::sync::Arc;

use anyhow::{Context, Result};
use postal::address::Address;
use postal::deliver::Smarthost;
use postal::retry::Failure;

use super::{Incoming, is_ours, maildir, receive};
use crate::config::{Config, LOCAL_DOMAIN};
use crate::courier::Carrier;
use crate::envelope::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::store::{Attempt, Parcel, Progress};

pub struct MailCarrier {
    gateway: Arc<Gateway>,
    smarthost: Option<Smarthost>,
}

impl MailCarrier {
    pub fn new(gateway: Arc<Gateway>) -> Result<Self> {
        Ok(Self { smarthost: smarthost(&gateway.config)?, gateway })
    }

    async fn to_ourselves(&self, parcel: &Parcel, from: &Address, to: &[Address]) -> Result<(), Failure> {
        let (mail_from, recipients, raw) = (Some(from.clone()), to.to_vec(), parcel.body.clone());
        match receive(&self.gateway, Incoming { mail_from, recipients, raw, proof: Default::default() }).await {
            Ok(_) => Ok(()),
            Err(reply) if reply.code >= 500 => Err(Failure::permanent(reply.text)),
            Err(reply) => Err(Failure::temporary(reply.text)),
        }
    }
}

impl Carrier for MailCarrier {
    async fn carry(&self, Attempt { parcel, .. }: &Attempt) -> Vec<(Contact, Progress)> {
        let Ok(from) = parcel.sender.address().parse::<Address>() else { return Vec::new() };
        let recipients = parcel.recipients.iter().filter_map(|contact| contact.address().parse::<Address>().ok());
        let (ours, others): (Vec<_>, Vec<_>) = recipients.partition(|to| is_ours(&self.gateway, to));
        let (local, remote): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|to| self.smarthost.is_none() || to.domain() == LOCAL_DOMAIN);

        let mut results = Vec::new();
        if !ours.is_empty() {
            let result = self.to_ourselves(parcel, &from, &ours).await;
            results.extend(ours.into_iter().map(|to| (to, result.clone())));
        }
        if !local.is_empty() {
            let result = maildir::deliver(self.gateway.workspace.maildir(), &parcel.id, &parcel.body).await;
            let result = result.map_err(Failure::temporary);
            results.extend(local.into_iter().map(|to| (to, result.clone())));
        }
        if let Some(smarthost) = self.smarthost.as_ref().filter(|_| !remote.is_empty()) {
            let sent = smarthost.send(Some(&from), &remote, &parcel.body).await;
            results.extend(remote.into_iter().zip(sent));
        }
        let progress = |result: Result<(), Failure>| result.map_or_else(Progress::Failed, |()| Progress::Sent);
        results.into_iter().map(|(to, result)| (Contact::new(EMAIL, to.as_str()), progress(result))).collect()
    }
}

fn smarthost(config: &Config) -> Result<Option<Smarthost>> {
    let outbound = &config.outbound;
    let Some(url) = &outbound.smtp else { return Ok(None) };
    let password = |variable: &String| {
        std::env::var(variable)
            .with_context(|| format!("outbound.password_env names {variable}; set it, or add it to .secrets"))
    };
    let credentials = match (&outbound.username, outbound.password_env.as_ref().map(password).transpose()?) {
        (Some(username), Some(password)) => Some((username.clone(), password)),
        (None, None) => None,
        _ => anyhow::bail!("outbound.username and outbound.password_env go together"),
    };
    Ok(Some(Smarthost::new(url, &config.mail_domain, credentials).context("outbound.smtp")?))
}
