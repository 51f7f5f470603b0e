//! Stages in which servers are killed or crash.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::RngExt;

use super::site::{Site, WayOut};
use super::{Plan, audit};
use crate::mail::{Mail, POISON};
use crate::node::Node;
use crate::sender::Sender;
use crate::until;

/// With fail points armed, this many replies without a crash mean that every fail point has been hit.
const REPLIES_WITHOUT_A_CRASH: u64 = 40;
/// The stage fails if it has to retry more than one quarantined mail for this many kills.
const KILLS_PER_QUARANTINE: u32 = 500;

/// Kills servers at random. Each is restarted without waiting for it to be ready, so some kills hit its recovery.
pub async fn kills(plan: &Plan) -> Result<String> {
    let mut report = String::new();
    for way_out in [WayOut::Relay, WayOut::Direct] {
        let mut site = Site::running(plan, way_out).await?;
        site.make_flaky();
        for _ in 0..plan.kills / 2 {
            // Wait for a few replies first, so that even a slow machine is under load when the kill comes.
            let answered = site.world.ledger.tally().answered + site.random.random_range(0..8);
            site.world.ledger.wait(|tally| tally.answered >= answered).await?;
            tokio::time::sleep(Duration::from_millis(site.random.random_range(0..200))).await;
            let node = &mut site.nodes[usize::from(site.random.random_bool(0.5))];
            ensure!(node.is_running(), "the {} ended by itself: {}", node.name, node.last_words());
            node.kill();
            node.spawn()?;
        }
        // A mail that was in progress at several kills is quarantined as their cause. Retry it, as an operator would.
        site.flows().await?;
        let suspects = quarantined(&site.nodes[1]).await?;
        let allowed = plan.kills / 2 / KILLS_PER_QUARANTINE;
        ensure!(
            suspects.len() <= allowed as usize,
            "{} mails were quarantined, and at most {allowed} may be",
            suspects.len()
        );
        for id in &suspects {
            audit::ask(&site.nodes[1], &format!("queue retry {id}")).await?;
        }
        let (kills, retried, tally) = (plan.kills / 2, suspects.len(), site.settle().await?);
        report += &format!("\n  {kills} kills, replies by {way_out:?}: {tally}, {retried} quarantined and retried");
    }
    Ok(report)
}

async fn quarantined(gateway: &Node) -> Result<Vec<String>> {
    let queue = audit::ask(gateway, "queue list").await?;
    let entries = queue.as_array().into_iter().flatten().filter(|entry| entry["state"] == "quarantined");
    Ok(entries.filter_map(|entry| entry["id"].as_str().map(String::from)).collect())
}

/// Crashes once at each fail point. While the file `armed` exists, a debug build crashes at the first one not yet hit.
pub async fn commit_boundaries(plan: &Plan) -> Result<String> {
    let mut site = Site::new(plan, WayOut::Relay).await?;
    let folder = site.nodes[0].beside("fail-points");
    fs::create_dir(&folder)?;
    site.nodes.iter_mut().for_each(|node| node.variables.push(("PROTEGE_FAIL_POINTS", folder.clone().into())));
    site.make_flaky();
    site.start().await?;
    // First hit the fail points of running servers, then those of recovery and of the next login.
    for restarting in [false, true] {
        loop {
            if restarting {
                site.nodes.iter_mut().for_each(Node::kill);
            }
            fs::write(folder.join("armed"), "")?;
            if restarting {
                site.nodes.iter_mut().try_for_each(Node::spawn)?;
            }
            let (ledger, nodes) = (&site.world.ledger, &mut site.nodes);
            let enough = ledger.tally().answered + REPLIES_WITHOUT_A_CRASH;
            let mut has_crashed = || !nodes.iter_mut().all(Node::is_running);
            until("a crash or replies", || has_crashed() || ledger.tally().answered >= enough).await?;
            if fs::remove_file(folder.join("armed")).is_ok() {
                break;
            }
            until("the crash", has_crashed).await?;
            for node in &mut site.nodes {
                if !node.is_running() {
                    node.start().await?;
                }
            }
            // Let mail flow, or the same mail would be in progress at every crash and be quarantined.
            site.flows().await?;
        }
    }
    let mut points: Vec<_> = fs::read_dir(folder)?.flatten().map(|it| it.file_name().display().to_string()).collect();
    points.sort();
    ensure!(!points.is_empty(), "this build has no fail points");
    Ok(format!("{} crashes: {}\n  {}", points.len(), site.settle().await?, points.join("\n  ")))
}

pub async fn poison(plan: &Plan) -> Result<String> {
    let mut site = Site::running(plan, WayOut::Relay).await?;
    let (mail, ledger) = (Mail { request: POISON, ..site.world.mail() }, site.world.ledger.clone());
    let (manner, relay) = (site.world.model.manner.clone(), site.nodes[0].smtp);
    let (gateway, mut crashes) = (&mut site.nodes[1], 0);
    let victim = gateway.pid().ok();
    manner.send_modify(|manner| manner.victim = victim);
    Sender::to(relay).insist(&ledger, &mail).await;
    let id = loop {
        if !gateway.is_running() {
            crashes += 1;
            ensure!(crashes <= 10, "it is never quarantined");
            gateway.spawn()?;
            let victim = gateway.pid().ok();
            manner.send_modify(|manner| manner.victim = victim);
        }
        if let Some(id) = quarantined(gateway).await?.pop() {
            break id;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    site.flows().await?;
    ensure!(ledger.answered_at(mail.number).is_none(), "another mail was quarantined");
    manner.send_modify(|manner| manner.victim = None);
    audit::ask(&site.nodes[1], &format!("queue retry {id}")).await?;
    Ok(format!("quarantined after {crashes} crashes, and answered when retried: {}", site.settle().await?))
}
