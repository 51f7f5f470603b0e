//! The smarthost, which enters each reply in the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use postal::address::Address;
use postal::smtp::{Handler, Reply, Transaction};
use postal::wire;

use crate::ledger::Ledger;
use crate::mail;

#[derive(Default)]
pub struct Sink {
    pub ledger: Arc<Ledger>,
    /// Every nth mail is deferred. 0 turns this off.
    pub defers_every: AtomicU64,
    pub offered: AtomicU64,
}

impl Handler for Sink {
    async fn recipient(&self, _: &Transaction, _: &Address) -> Result<(), Reply> {
        let count = self.offered.fetch_add(1, Relaxed) + 1;
        if count.is_multiple_of(self.defers_every.load(Relaxed)) { Err(Reply::try_later()) } else { Ok(()) }
    }

    async fn message(&self, transaction: Transaction, raw: Vec<u8>) -> Result<String, Reply> {
        let number_in = |name| mail::leading_number(wire::values(&raw, name).next()?.trim_ascii().get(1..)?);
        let reader = |to: &Address| mail::leading_number(to.as_str().as_bytes().get(1..)?).map(|(thread, _)| thread);
        let readers: Vec<_> = transaction.recipients.iter().map(reader).collect();
        match (number_in("In-Reply-To"), number_in("References"), mail::last_mark(&raw)) {
            // A correct reply is about the mail in its In-Reply-To, and goes only to the sender who began the thread.
            (Some((mail, _)), Some((thread, _)), Some((about, _))) if mail == about && readers == [Some(thread)] => {
                self.ledger.replied(mail, wire::values(&raw, "Message-ID").next().unwrap_or_default())
            }
            _ => self.ledger.stray(),
        }
        Ok("kept".into())
    }
}
