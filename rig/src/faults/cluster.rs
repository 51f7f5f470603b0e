//! Three relay nodes on PostgreSQL and many gateways, while nodes die and freeze and the database restarts.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Signal, kill_process};
use testkit::Postgres;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::{Plan, audit};
use crate::mail::{Mail, ORDER};
use crate::node::Node;
use crate::sender::Sender;
use crate::world::World;

const NODES: usize = 3;
const SENDERS: usize = 8;
/// After this long without an answer, a sender tries another MX.
const SENDER_PATIENCE: Duration = Duration::from_secs(3);
const FAULTS: [Fault; 5] = [Fault::Kill, Fault::Pause, Fault::DatabaseCrash, Fault::Kill, Fault::DatabaseRestart];

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Pause,
    DatabaseCrash,
    DatabaseRestart,
}

struct Traffic<'a> {
    world: &'a World,
    ports: Vec<u16>,
    gateways: usize,
    random: RefCell<StdRng>,
}

pub async fn run(plan: &Plan) -> Result<String> {
    let (world, database, began) =
        (World::start()?, Arc::new(Postgres::start().context("no PostgreSQL")?), Instant::now());
    let mut nodes: Vec<_> = (0..NODES).map(|_| Node::relay(&plan.binary, world.addresses)).collect::<Result<_>>()?;
    let lease = plan.outage_ms.max(1000);
    for node in &nodes {
        node.set(&format!(
            "retry.first_delay = '50ms'\ndatabase.url = '{}'\ndatabase.lease = '{lease}ms'",
            database.url()
        ))?;
    }
    join_all(nodes.iter_mut().map(Node::start)).await.into_iter().try_for_each(|started| started.map(drop))?;
    let mut gateways = Vec::new();
    for number in 0..plan.gateways {
        gateways.push(gateway(plan, &world, &nodes, number).await?);
    }

    let (ports, random) = (nodes.iter().map(|node| node.smtp).collect(), StdRng::seed_from_u64(plan.seed).into());
    let traffic = Traffic { world: &world, ports, gateways: plan.gateways, random };
    let rounds = FAULTS.len() * (plan.cluster_mails / 2500).max(1);
    for (round, fault) in FAULTS.into_iter().cycle().take(rounds).enumerate() {
        let (mails, before) = (plan.cluster_mails / rounds, world.ledger.tally().accepted);
        let victim = traffic.random.borrow_mut().random_range(0..NODES);
        let strike = async {
            world.ledger.wait(|tally| tally.accepted >= before + mails as u64 / 3).await?;
            // The first pause is longer than the timeout after which a gateway fails over to its next node.
            let time = plan.outage() * if round == 1 { 12 } else { 2 };
            inflict(fault, time, &mut nodes[victim], &database, &traffic).await
        };
        tokio::join!(traffic.send(mails), strike).1?;
        world.ledger.wait(|tally| tally.unanswered < mails as u64).await?;
    }

    let tally = audit::check_all(&world, &mut nodes, &mut gateways).await?;
    let left = database.query(
        "SELECT (SELECT count(*) FROM outbound), (SELECT sum(abs(bytes)) FROM totals),
                (SELECT sum(abs(spool_bytes) + abs(queue_bytes)) FROM keys),
                (SELECT sum(abs(spool_bytes) + abs(queue_bytes)) FROM accounts)",
    );
    ensure!(left == "0|0|0|0", "mail or its byte counts are left in the database: {left}");
    Ok(format!("{rounds} faults in {:.0?}; {tally}", began.elapsed()))
}

/// Starts a gateway with its own account and domain, varying the node it tries first. Returns once its alias works.
async fn gateway(plan: &Plan, world: &World, nodes: &[Node], number: usize) -> Result<Node> {
    let mut gateway = Node::gateway_of("support", &plan.binary, world.addresses)?;
    let [first, second, third] = [0, 1, 2].map(|turn| nodes[(number + turn) % NODES].url());
    gateway.set(&format!(
        "retry.first_delay = '50ms'\nrelay.url = '{first}'\nrelay.fallback_urls = ['{second}', '{third}']\n\
         tools.mcp.shop.url = 'http://{}/mcp'\nmemory.synthesis = false",
        world.addresses.tool
    ))?;
    gateway
        .ask(&["relay", "bootstrap", "--relay-ws-url", &first, "--invite", &nodes[0].add_account(number).await?])
        .await?;
    gateway.start().await?;
    let address = format!("support@g{number}.test");
    Sender::until_ready(nodes[0].smtp, &address).await.with_context(|| gateway.last_words())?;
    Ok(gateway)
}

async fn inflict(
    fault: Fault,
    time: Duration,
    node: &mut Node,
    database: &Arc<Postgres>,
    traffic: &Traffic<'_>,
) -> Result<()> {
    match fault {
        Fault::Kill => {
            node.kill();
            sleep(time).await;
            node.start().await?;
        }
        Fault::Pause => {
            kill_process(node.pid()?, Signal::STOP)?;
            sleep(time).await;
            kill_process(node.pid()?, Signal::CONT)?;
        }
        Fault::DatabaseCrash | Fault::DatabaseRestart => {
            let mode = if matches!(fault, Fault::DatabaseCrash) { "immediate" } else { "fast" };
            let (stopping, resuming) = (database.clone(), database.clone());
            spawn_blocking(move || stopping.stop(mode)).await?;
            for port in &traffic.ports {
                let code = Sender::to(*port).offer(&traffic.world.ledger, &traffic.mail()).await;
                ensure!(code == 451, "without its database, a node answered {code}");
            }
            sleep(time).await;
            spawn_blocking(move || resuming.resume()).await?;
        }
    }
    Ok(())
}

impl Traffic<'_> {
    /// Returns a mail for a random gateway. About half of the mails make the model call the tool.
    fn mail(&self) -> Mail {
        let (mail, mut random) = (self.world.mail(), self.random.borrow_mut());
        let request = if random.random() { ORDER } else { mail.request };
        Mail { alias: format!("support@g{}.test", random.random_range(0..self.gateways)), request, ..mail }
    }

    /// Sends as a mail server does: each mail is offered to one MX after another, until one accepts or refuses it.
    async fn send(&self, mails: usize) {
        let left = Cell::new(mails);
        let sender = async || {
            while left.replace(left.get().saturating_sub(1)) > 0 {
                let (mail, first) = (self.mail(), self.random.borrow_mut().random_range(0..NODES));
                for port in self.ports.iter().cycle().skip(first) {
                    let offered = timeout(SENDER_PATIENCE, Sender::to(*port).offer(&self.world.ledger, &mail)).await;
                    if let Ok(250 | 500..) = offered {
                        break;
                    }
                    sleep(Duration::from_millis(50)).await;
                }
            }
        };
        join_all((0..SENDERS).map(|_| sender())).await;
    }
}
