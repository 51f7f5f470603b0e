//! One attempt: inside the relay, through the smarthost, or to the recipients' MX.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use postal::deliver::{Mx, Outcome, Smarthost};
use postal::dkim::Signer;
use postal::proof::{self, Proof};
use postal::retry::Failure;
use postal::smtp::Reply;

use crate::letters::Mail;
use crate::shared::{Relay, off_thread};
use crate::store::{Delivery, Result};
use crate::{inbound, keys};

pub struct Carrier {
    signer: Arc<Signer>,
    smarthost: Option<Smarthost>,
    mx: Mx,
}

/// What an attempt has come to.
pub struct Carried {
    /// One for each recipient, in order.
    pub outcomes: Vec<Outcome>,
    /// A smarthost's own id for the mail, which answers and bounces may cite.
    pub given_id: Option<String>,
}

impl From<Vec<Outcome>> for Carried {
    fn from(outcomes: Vec<Outcome>) -> Self {
        Self { outcomes, given_id: None }
    }
}

impl Carrier {
    pub fn new(Relay { config, workspace, resolver, .. }: &Relay) -> anyhow::Result<Self> {
        Ok(Self {
            signer: keys::signer(workspace, config)?.into(),
            smarthost: config.outbound.smarthost(config.hostname())?,
            mx: Mx::new(resolver.clone(), config.hostname(), config.mx),
        })
    }

    /// Twice the connections that a domain gets, so that none is idle while a result is committed.
    pub fn places_per_domain(&self) -> usize {
        if self.smarthost.is_some() { 32 } else { 10 }
    }

    pub async fn carry(&self, relay: &Arc<Relay>, delivery: &Arc<Delivery>) -> Carried {
        let attempt = async {
            if delivery.stopped {
                Err(Failure::permanent("stopped by the relay's operator"))
            } else if delivery.domain == relay.config.mail_domain {
                Ok(internally(relay, delivery).await.into())
            } else {
                self.by_smtp(delivery).await
            }
        };
        let outcomes = AssertUnwindSafe(attempt).catch_unwind().await;
        let outcomes = outcomes.unwrap_or_else(|_| Err(Failure::temporary("the attempt panicked")));
        outcomes.unwrap_or_else(|failure| vec![Err(failure); delivery.recipients.len()].into())
    }

    async fn by_smtp(&self, delivery: &Arc<Delivery>) -> Result<Carried> {
        let (signer, unsigned) = (self.signer.clone(), delivery.clone());
        let sign = if self.smarthost.is_some() { Signer::sign_once } else { Signer::sign };
        let raw = off_thread(move || sign(&signer, &unsigned.raw)).await?.map_err(Failure::permanent)?;
        let from = delivery.origin.as_ref().map(|origin| &origin.mail_from);
        Ok(match &self.smarthost {
            Some(smarthost) => {
                let receipt = smarthost.submit(from, &delivery.recipients, &raw).await;
                Carried { outcomes: receipt.outcomes, given_id: receipt.given_id }
            }
            None => self.mx.send(from, &delivery.recipients, &raw).await.into(),
        })
    }
}

async fn internally(relay: &Arc<Relay>, delivery: &Delivery) -> Vec<Outcome> {
    let mail_from = delivery.origin.as_ref().map(|origin| origin.mail_from.clone());
    // The relay wrote it, or checked both of its senders against the key that submitted it.
    let proof = Proof {
        author: proof::author(&delivery.raw),
        proven: true,
        spf_aligned: true,
        envelope_sender_verified: mail_from.is_some(),
        summary: "relay=pass".into(),
        ..Proof::default()
    };
    let mail = Arc::new(Mail { mail_from, proof, raw: delivery.raw.clone() });
    let (mut outcomes, mut destinations) = (Vec::new(), BTreeMap::<_, Vec<usize>>::new());
    for (place, to) in delivery.recipients.iter().enumerate() {
        let admitted = inbound::admit(relay, to).await.map_err(failure);
        outcomes.push(admitted.map(|destination| destinations.entry(destination).or_default().push(place)));
    }
    for (destination, places) in destinations {
        let recipients = places.iter().map(|place| delivery.recipients[*place].clone()).collect();
        let outcome = inbound::deliver(relay, &mail, destination, recipients).await.map_err(failure);
        places.into_iter().for_each(|place| outcomes[place] = outcome.clone());
    }
    outcomes
}

fn failure(reply: Reply) -> Failure {
    if reply.code >= 500 { Failure::permanent(reply) } else { Failure::temporary(reply) }
}
