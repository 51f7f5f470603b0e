//! Senders that behave as mail servers do: each offers a mail again until it has its `250`.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::ledger::Ledger;
use crate::mail::{Mail, ORDER};
use crate::sender::Sender;

const SENDERS_PER_SERVER: usize = 4;

#[derive(Clone, Copy)]
pub struct Pace {
    /// Each sender's average pause between two mails.
    pub pause: Duration,
    /// Senders wait while this many mails are unanswered, so that a slow machine still catches up.
    pub backlog: u64,
}

pub struct Traffic {
    senders: JoinSet<()>,
    stop: CancellationToken,
}

impl Traffic {
    pub fn start(ledger: &Arc<Ledger>, ports: [u16; 2], pace: Pace, random: &mut StdRng) -> Self {
        let (mut senders, stop) = (JoinSet::new(), CancellationToken::new());
        for port in ports.repeat(SENDERS_PER_SERVER) {
            senders.spawn(send(ledger.clone(), port, pace, StdRng::from_rng(random), stop.clone()));
        }
        Self { senders, stop }
    }

    /// Stops the senders. Each still retries its current mail until it is accepted.
    pub async fn stop(self) {
        self.stop.cancel();
        self.senders.join_all().await;
    }
}

/// A third of the mails continue a thread, and a quarter make the model call the tool.
async fn send(ledger: Arc<Ledger>, port: u16, pace: Pace, mut random: StdRng, stop: CancellationToken) {
    let (mut sender, mut thread) = (Sender::to(port), None);
    while stop
        .run_until_cancelled(tokio::time::sleep(pace.pause.mul_f64(random.random_range(0.0..2.0))))
        .await
        .is_some()
    {
        if ledger.tally().unanswered >= pace.backlog {
            continue;
        }
        let mut mail = Mail::new(ledger.open());
        mail.thread = thread.filter(|_| random.random_ratio(1, 3)).unwrap_or(mail.number);
        thread = Some(mail.thread);
        if random.random_ratio(1, 4) {
            mail.request = ORDER;
        }
        sender.insist(&ledger, &mail).await;
    }
}
