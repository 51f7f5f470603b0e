//! Delivers mail to another of our personas, through a smarthost or relay, or into the Maildir.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use postal::address::Address;
use postal::deliver::Smarthost;
use postal::retry::Failure;
use postal::smtp::Reply;

use super::{Incoming, is_ours, maildir, receive};
use crate::config::LOCAL_DOMAIN;
use crate::courier::Carrier;
use crate::envelope::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::store::{Attempt, Parcel, Progress, insist};

/// A transport that delivers mail to other domains.
pub trait WayOut: Send + Sync {
    /// Sends the parcel, and returns one result for each of `to`, in order.
    fn send<'a>(&'a self, attempt: &'a Attempt, from: &'a Address, to: &'a [Address]) -> BoxFuture<'a, Vec<Progress>>;
}

impl WayOut for Smarthost {
    fn send<'a>(&'a self, attempt: &'a Attempt, from: &'a Address, to: &'a [Address]) -> BoxFuture<'a, Vec<Progress>> {
        Box::pin(async {
            self.send(Some(from), to, &attempt.parcel.body).await.into_iter().map(Progress::from).collect()
        })
    }
}

pub struct MailCarrier {
    gateway: Arc<Gateway>,
    way_out: Option<Arc<dyn WayOut>>,
}

/// A smarthost that also records the id that the provider assigns to each mail.
struct Recorded(Smarthost, Arc<Gateway>);

impl WayOut for Recorded {
    fn send<'a>(&'a self, attempt: &'a Attempt, from: &'a Address, to: &'a [Address]) -> BoxFuture<'a, Vec<Progress>> {
        Box::pin(async {
            let receipt = self.0.submit(Some(from), to, &attempt.parcel.body).await;
            insist(|| self.1.hub.record_given_id(&attempt.parcel.id, receipt.given_id.clone())).await;
            receipt.outcomes.into_iter().map(Progress::from).collect()
        })
    }
}

impl MailCarrier {
    pub fn new(gateway: Arc<Gateway>) -> Result<Self> {
        let smarthost = gateway.config.outbound.smarthost(&gateway.config.mail_domain)?;
        Ok(Self { way_out: smarthost.map(|smarthost| Arc::new(Recorded(smarthost, gateway.clone())) as _), gateway })
    }

    /// Sends through `relay`, unless there is a smarthost.
    pub fn via(self, relay: Option<Arc<impl WayOut + 'static>>) -> Self {
        Self { way_out: self.way_out.or(relay.map(|relay| relay as _)), ..self }
    }

    async fn to_maildir(&self, parcel: &Parcel) -> Result<()> {
        let file = maildir::deliver(self.gateway.workspace.maildir(), &parcel.id, &parcel.body).await?;
        // If the mail was erased during the delivery, the erasure missed this file, so remove it here.
        if !self.gateway.hub.has_sent(&parcel.external_id).await? {
            std::fs::remove_file(file)?;
        }
        Ok(())
    }

    async fn to_ourselves(&self, parcel: &Parcel, from: &Address, to: &[Address]) -> Result<(), Failure> {
        let (mail_from, recipients, raw) = (Some(from.clone()), to.to_vec(), parcel.body.clone());
        let incoming = Incoming { mail_from, recipients, raw, proof: Default::default() };
        receive(&self.gateway, incoming).await.map(drop).map_err(failure)
    }
}

impl Carrier for MailCarrier {
    async fn carry(&self, attempt @ Attempt { parcel, .. }: &Attempt) -> Vec<(Contact, Progress)> {
        let Ok(from) = parcel.sender.address().parse::<Address>() else { return Vec::new() };
        let recipients = parcel.recipients.iter().filter_map(|contact| contact.address().parse::<Address>().ok());
        let (ours, others): (Vec<_>, Vec<_>) = recipients.partition(|to| is_ours(&self.gateway, to));
        let (local, remote): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|to| self.way_out.is_none() || to.domain() == LOCAL_DOMAIN);

        let mut results = Vec::new();
        if !ours.is_empty() {
            let result = Progress::from(self.to_ourselves(parcel, &from, &ours).await);
            results.extend(ours.into_iter().map(|to| (to, result.clone())));
        }
        if !local.is_empty() {
            let result = Progress::from(self.to_maildir(parcel).await.map_err(Failure::temporary));
            results.extend(local.into_iter().map(|to| (to, result.clone())));
        }
        if let Some(way_out) = self.way_out.as_ref().filter(|_| !remote.is_empty()) {
            let sent = way_out.send(attempt, &from, &remote).await;
            results.extend(remote.into_iter().zip(sent));
        }
        results.into_iter().map(|(to, result)| (Contact::new(EMAIL, to.as_str()), result)).collect()
    }
}

/// Converts an SMTP refusal from [`receive`] into a failure, for callers that have no SMTP client to reply to.
pub fn failure(reply: Reply) -> Failure {
    if reply.code >= 500 { Failure::permanent(reply.text) } else { Failure::temporary(reply.text) }
}
