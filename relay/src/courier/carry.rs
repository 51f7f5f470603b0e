//! One delivery attempt: within the relay, through the smarthost, or to the recipients' MX.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use postal::deliver::{Mx, Outcome, Smarthost};
use postal::dkim::Signer;
use postal::proof::{self, Proof};
use postal::retry::Failure;
use postal::smtp::Reply;

use super::policies::Policies;
use super::signers::Signers;
use crate::admin::Account;
use crate::letters::Mail;
use crate::shared::{Relay, off_thread};
use crate::store::engine::run;
use crate::store::{Delivery, Result, accounts, domains, trail};
use crate::{feedback, inbound, records};

pub struct Carrier {
    signers: Signers,
    smarthost: Option<Smarthost>,
    mx: Mx,
    policies: Policies,
}

/// The result of a delivery attempt.
pub enum AttemptResult {
    Tried {
        /// One outcome for each recipient, in order.
        outcomes: Vec<Outcome>,
        /// A smarthost's own id for the mail, which answers and bounces may cite.
        given_id: Option<String>,
    },
    /// No attempt was made, because the account may not send. The string is the reason.
    Held(String),
}

impl From<Vec<Outcome>> for AttemptResult {
    fn from(outcomes: Vec<Outcome>) -> Self {
        Self::Tried { outcomes, given_id: None }
    }
}

impl Carrier {
    pub fn new(relay: &Relay) -> anyhow::Result<Self> {
        let Relay { config, resolver, .. } = relay;
        Ok(Self {
            signers: Signers::new(relay)?,
            smarthost: config.outbound.smarthost(config.hostname())?,
            mx: Mx::new(resolver.clone(), config.hostname(), config.mx).with(config.delivery.clone(), config.retry),
            policies: Policies::new(relay),
        })
    }

    /// Returns how many deliveries one account may have under way to one domain. This is twice the usual number of
    /// connections, so that no connection is idle while a result is committed.
    pub fn places_per_domain(&self) -> usize {
        if self.smarthost.is_some() { 32 } else { 10 }
    }

    pub async fn carry(&self, relay: &Arc<Relay>, delivery: &Arc<Delivery>, account: &str) -> AttemptResult {
        let attempt = async {
            if delivery.stopped {
                return Err(Failure::permanent("stopped by the relay's operator"));
            }
            let sender = run!(look_up relay.admin.engine, accounts::find(account)).map_err(Failure::temporary)?;
            match sender.as_ref().and_then(Account::stoppage) {
                Some(why) => Ok(AttemptResult::Held(why)),
                None if is_local_domain(relay, &delivery.domain).await? => Ok(internally(relay, delivery).await.into()),
                None => self.by_smtp(relay, delivery, account).await,
            }
        };
        let outcomes = AssertUnwindSafe(attempt).catch_unwind().await;
        let outcomes = outcomes.unwrap_or_else(|_| Err(Failure::temporary("the attempt panicked")));
        outcomes.unwrap_or_else(|failure| vec![Err(failure); delivery.recipients.len()].into())
    }

    async fn by_smtp(&self, relay: &Relay, delivery: &Arc<Delivery>, account: &str) -> Result<AttemptResult> {
        let (signer, unsigned) = (self.signers.of(relay, account, &delivery.raw).await?, delivery.clone());
        let sign = if self.smarthost.is_some() { Signer::sign_once } else { Signer::sign };
        let raw = off_thread(move || sign(&signer, &unsigned.raw)).await?.map_err(Failure::permanent)?;
        let from = delivery.origin.as_ref().map(|origin| &origin.mail_from);
        if let Some(smarthost) = &self.smarthost {
            let receipt = smarthost.submit(from, &delivery.recipients, &raw).await;
            return Ok(AttemptResult::Tried { outcomes: receipt.outcomes, given_id: receipt.given_id });
        }
        let policy = self.policies.of(relay, &delivery.domain).await.map_err(Failure::temporary)?;
        Ok(self.mx.send_under(policy.as_ref(), from, &delivery.recipients, &raw).await.into())
    }
}

/// Returns whether this relay receives the domain's mail. For a customer's domain the MX records decide, because the
/// customer may send through the relay but host the mailboxes elsewhere.
async fn is_local_domain(Relay { config, admin, resolver, .. }: &Relay, domain: &str) -> Result<bool> {
    if domain == config.mail_domain
        || run!(look_up admin.engine, domains::proven(domain)).map_err(Failure::temporary)?.is_none()
    {
        return Ok(domain == config.mail_domain);
    }
    let (published, ours) = (resolver.mx(domain).await?, records::own_hosts(config, resolver).await);
    Ok(published.iter().min().is_none_or(|(_, host)| ours.contains(host)))
}

async fn internally(relay: &Arc<Relay>, delivery: &Delivery) -> Vec<Outcome> {
    let mail_from = delivery.origin.as_ref().map(|origin| origin.mail_from.clone());
    // The sender is proven: the relay either wrote the mail, or checked From and MAIL FROM against the submitting key.
    let proof = Proof {
        author: proof::author(&delivery.raw),
        proven: true,
        spf_aligned: true,
        envelope_sender_verified: mail_from.is_some(),
        summary: "relay=pass".into(),
        ..Proof::default()
    };
    let id = feedback::id_in(&delivery.raw).filter(|_| mail_from.is_some()).map_or_else(trail::new_id, Into::into);
    let mail = Arc::new(Mail { id, mail_from, proof, raw: delivery.raw.clone() });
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
