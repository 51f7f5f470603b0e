//! The gateway's own SMTP listener.

use std::sync::Arc;

use postal::address::Address;
use postal::dns::Resolver;
use postal::smtp::{Handler, Reply, Transaction};

use super::email::{self, Incoming};
use crate::gateway::Gateway;

pub struct Intake {
    pub gateway: Arc<Gateway>,
    pub resolver: Resolver,
}

impl Handler for Intake {
    async fn recipient(&self, _: &Transaction, to: &Address) -> Result<(), Reply> {
        email::destination(&self.gateway, to).map(drop)
    }

    async fn message(&self, transaction: Transaction, raw: Vec<u8>) -> Result<String, Reply> {
        let trusted = &self.gateway.config.senders.trusted_mtas;
        let proof = postal::proof::verify(&self.resolver, &transaction, &raw, trusted).await;
        let Transaction { mail_from, recipients, .. } = transaction;
        email::receive(&self.gateway, Incoming { mail_from, recipients, raw, proof }).await
    }
}
