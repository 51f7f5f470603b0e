//! Deletes a gateway's workspace repeatedly and restores it from the replica, while all mail passes through the relay.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::traffic::{Pace, Traffic};
use super::{Plan, audit};
use crate::mail::Mail;
use crate::node::Node;
use crate::sender::Sender;
use crate::until;
use crate::world::World;

/// Longer than a round of replication, so that some standbys are lost before their first round and some after it.
const LONGEST_LIFE_MS: u64 = 4000;

pub async fn run(plan: &Plan) -> Result<String> {
    let (world, mut random) = (World::start()?, StdRng::seed_from_u64(plan.seed));
    let (mut relay, mut gateway) =
        (Node::relay(&plan.binary, world.addresses)?, Node::gateway(&plan.binary, world.addresses)?);
    let replica = gateway.beside("replica").display().to_string();
    gateway.set(&format!(
        "relay.url = '{}'\nstandby.replica = '{replica}'\ntools.mcp.shop.url = 'http://{}/mcp'\n\
         retry.first_delay = '50ms'\nmemory.vectors = false\nmemory.quiet = '200ms'",
        relay.url(),
        world.addresses.tool
    ))?;
    relay.start().await?;
    gateway.start().await?;
    Sender::until_ready(relay.smtp, &Mail::new(0).recipient()).await?;
    let began = Instant::now();
    while gateway.ask(&["status"]).await?["standby"]["replica"]["completeAt"].is_null() {
        ensure!(began.elapsed() < Duration::from_secs(180), "no replica is written: {}", gateway.last_words());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }

    let pace = Pace { pause: Duration::from_millis(80), backlog: plan.backlog };
    let (traffic, mut waits) = (Traffic::start(&world.ledger, [relay.smtp; 2], pace, &mut random), Vec::new());
    for _ in 0..plan.losses {
        tokio::time::sleep(Duration::from_millis(random.random_range(0..LONGEST_LIFE_MS))).await;
        ensure!(gateway.is_running(), "the gateway ended by itself: {}", gateway.last_words());
        gateway.kill();
        let lost_at = Instant::now();
        until("the workspace to go", || std::fs::remove_dir_all(gateway.workspace()).is_ok()).await?;
        gateway.ask(&["standby", "restore", &replica]).await?;
        gateway.start().await?;
        let answered = world.ledger.tally().answered;
        world.ledger.wait(|tally| tally.answered > answered).await.with_context(|| gateway.last_words())?;
        waits.push(lost_at.elapsed());
    }
    traffic.stop().await;
    audit::come_to_rest(&relay, std::slice::from_ref(&gateway)).await?;

    // A run that had called its tool but not yet replied is repeated, so doubled effects are reported but allowed.
    let tally = world.ledger.tally();
    ensure!(tally.unanswered + tally.second_replies + tally.strays + tally.refused == 0, "{tally}");
    gateway.kill();
    let filed = audit::check_databases([&gateway])?;
    ensure!(u64::from(filed) == tally.accepted * 2, "history has {filed} messages, after {tally}");
    waits.sort();
    let (median, longest) = waits.get(waits.len() / 2).zip(waits.last()).context("there was no loss")?;
    Ok(format!("{} losses: {tally}; the first reply came after {median:.1?}, and {longest:.1?} at most", plan.losses))
}
