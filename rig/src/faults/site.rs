//! A relay and a gateway under load, with a fault-injecting proxy in front of the model, the smarthost and DNS.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::saboteur::Saboteur;
use super::traffic::{Pace, Traffic};
use super::{Plan, audit};
use crate::node::Node;
use crate::sender::Sender;
use crate::until;
use crate::world::{Addresses, World};

const QUICK_RETRIES: &str = "retry.first_delay = '50ms'";

/// How the gateway's replies reach the smarthost. Mail comes in at both servers either way.
#[derive(Clone, Copy, Debug)]
pub enum WayOut {
    Relay,
    Direct,
}

pub struct Site {
    /// The relay, then the gateway.
    pub nodes: [Node; 2],
    pub world: World,
    pub model: Saboteur,
    pub smarthost: Saboteur,
    pub dns: Saboteur,
    pub random: StdRng,
    pub pace: Pace,
    traffic: Option<Traffic>,
}

impl Site {
    pub async fn new(plan: &Plan, way_out: WayOut) -> Result<Self> {
        let world = World::start()?;
        let Addresses { model, tool, smarthost, dns } = world.addresses;
        let (model, smarthost, dns) = (Saboteur::tcp(model)?, Saboteur::tcp(smarthost)?, Saboteur::udp(dns).await?);
        let addresses = Addresses { model: model.address, tool, smarthost: smarthost.address, dns: dns.address };
        let (relay, gateway) = (Node::relay(&plan.binary, addresses)?, Node::gateway(&plan.binary, addresses)?);
        relay.set(QUICK_RETRIES)?;
        gateway.set(&format!(
            "{QUICK_RETRIES}\nrelay.url = '{}'\nmodel.timeout = '2s'\ntools.mcp.shop.url = 'http://{tool}/mcp'\n\
             memory.vectors = false\nmemory.quiet = '200ms'",
            relay.url()
        ))?;
        if let WayOut::Direct = way_out {
            gateway.send_through(addresses)?;
        }
        let (random, pace) =
            (StdRng::seed_from_u64(plan.seed), Pace { pause: Duration::from_millis(40), backlog: plan.backlog });
        Ok(Self { nodes: [relay, gateway], world, model, smarthost, dns, random, pace, traffic: None })
    }

    pub async fn running(plan: &Plan, way_out: WayOut) -> Result<Self> {
        let mut site = Self::new(plan, way_out).await?;
        site.start().await.map(|()| site)
    }

    /// Starts both servers and the traffic, and returns once mail is being answered.
    pub async fn start(&mut self) -> Result<()> {
        for node in &mut self.nodes {
            node.start().await?;
        }
        self.start_traffic().await?;
        self.flows().await
    }

    async fn start_traffic(&mut self) -> Result<()> {
        Sender::until_ready(self.nodes[0].smtp, &crate::mail::Mail::new(0).recipient()).await?;
        let ports = self.nodes.each_ref().map(|node| node.smtp);
        self.traffic = Some(Traffic::start(&self.world.ledger, ports, self.pace, &mut self.random));
        Ok(())
    }

    /// Makes the model and the smarthost fail now and then, so that retries get committed too.
    pub fn make_flaky(&self) {
        self.world.model.manner.send_modify(|manner| manner.fails_every = Some(13));
        self.world.sink.defers_every.store(11, Relaxed);
    }

    /// Returns once a new mail to each server has been accepted and answered.
    pub async fn flows(&self) -> Result<()> {
        let ledger = &self.world.ledger;
        for node in &self.nodes {
            let mail = self.world.mail();
            let mut sender = Sender::to(node.smtp);
            let handed = sender.insist(ledger, &mail);
            tokio::time::timeout(Duration::from_secs(180), handed).await.with_context(|| self.last_words())?;
            until("a reply", || ledger.answered_at(mail.number).is_some()).await.with_context(|| self.last_words())?;
        }
        Ok(())
    }

    /// Stops the traffic, lets both servers finish, and audits the result against the ledger.
    pub async fn settle(&mut self) -> Result<String> {
        for node in &mut self.nodes {
            ensure!(node.is_running(), "the {} ended: {}", node.name, node.last_words());
        }
        self.flows().await?;
        if let Some(traffic) = self.traffic.take() {
            traffic.stop().await;
        }
        self.audit().await.with_context(|| self.last_words())
    }

    pub async fn audit(&mut self) -> Result<String> {
        let (relay, gateway) = self.nodes.split_at_mut(1);
        audit::check_all(&self.world, relay, gateway).await
    }

    fn last_words(&self) -> String {
        self.nodes.each_ref().map(|node| format!("\n{}:\n{}\n", node.name, node.last_words())).concat()
    }
}
