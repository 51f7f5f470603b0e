//! The two loads: one mail at a time, and as many as 16 connections can hand over.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

use super::figures::{Round, median, millis};
use crate::mail::Mail;
use crate::node::Node;
use crate::sender::Sender;
use crate::world::World;

const CONNECTIONS: usize = 16;
const SINGLE_MAILS: usize = 31;
/// Lets a server finish what it does after a reply.
const REST: Duration = Duration::from_millis(20);

/// A server to measure, with its own mock peers.
pub struct Subject {
    pub world: World,
    pub node: Node,
    /// Adjusts each mail before it is sent. Its input is a mail to `support` that starts a new thread.
    pub shape: Box<dyn Fn(Mail) -> Mail>,
}

impl Subject {
    pub fn new(node: impl FnOnce(&World) -> Result<Node>) -> Result<Self> {
        let world = World::start()?;
        world.dns.set_time_to_live(300);
        Ok(Self { node: node(&world)?, world, shape: Box::new(|mail| mail) })
    }

    pub fn gateway(binary: &Path, settings: &str) -> Result<Self> {
        Self::new(|world| {
            let node = Node::gateway(binary, world.addresses)?;
            node.send_through(world.addresses)?;
            node.set(settings).map(|()| node)
        })
    }

    /// Sends `mails` mails over parallel connections, and returns once all are accepted.
    pub async fn send(&self, mails: usize) -> Result<()> {
        let left = Cell::new(mails);
        let connection = async || {
            let mut sender = Sender::to(self.node.smtp);
            while left.replace(left.get().saturating_sub(1)) > 0 {
                self.offer(&mut sender, &(self.shape)(self.world.mail())).await?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..CONNECTIONS).map(|_| connection())).await.map(drop)
    }

    async fn offer(&self, sender: &mut Sender, mail: &Mail) -> Result<()> {
        let code = sender.offer(&self.world.ledger, mail).await;
        ensure!(code == 250, "the {} answered {code}: {}", self.node.name, self.node.last_words());
        Ok(())
    }

    /// Waits until every mail has been answered, and fails if the ledger shows a violation.
    pub async fn drain(&self) -> Result<()> {
        self.world.ledger.wait(|tally| tally.unanswered == 0 || tally.strays > 0).await?;
        let tally = self.world.ledger.tally();
        ensure!(tally.violations().is_empty(), "{tally}");
        Ok(())
    }

    /// Measures throughput and CPU time, from the first mail in to the last reply out.
    pub async fn under_load(&self, mails: usize) -> Result<Round> {
        let (began, cpu) = (Instant::now(), self.node.cpu()?);
        self.send(mails).await?;
        self.drain().await?;
        Ok(vec![
            ("replies a second", mails as f64 / began.elapsed().as_secs_f64()),
            ("CPU ms a reply", millis(self.node.cpu()? - cpu) / mails as f64),
        ])
    }

    /// Measures the median latency from MAIL FROM to the end of the reply's DATA.
    pub async fn one_at_a_time(&self) -> Result<Round> {
        let (mut sender, mut times, ledger) = (Sender::to(self.node.smtp), Vec::new(), &self.world.ledger);
        for _ in 0..SINGLE_MAILS {
            let (mail, began) = ((self.shape)(self.world.mail()), Instant::now());
            self.offer(&mut sender, &mail).await?;
            ledger.wait(|_| ledger.answered_at(mail.number).is_some()).await?;
            times.extend(ledger.answered_at(mail.number).map(|at| millis(at - began)));
            tokio::time::sleep(REST).await;
        }
        Ok(vec![("ms to reply, one at a time", median(times))])
    }
}
