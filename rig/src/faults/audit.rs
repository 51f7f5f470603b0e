//! What must hold after every stage.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use serde_json::Value;
use tokio::process::Command;

use super::Plan;
use super::site::{Site, WayOut};
use crate::mail::{Mail, ORDER};
use crate::node::Node;
use crate::sender::Sender;
use crate::world::World;

pub async fn check(site: &mut Site) -> Result<String> {
    let (relay, gateway) = site.nodes.split_at_mut(1);
    check_all(&site.world, relay, gateway).await
}

/// Waits until no server has work left, so that a late second reply is seen too. It leaves them killed.
pub async fn check_all(world: &World, relays: &mut [Node], gateways: &mut [Node]) -> Result<String> {
    let relay = relays.first().context("no relay")?;
    come_to_rest(relay, gateways).await?;
    relays.iter_mut().chain(&mut *gateways).for_each(Node::kill);
    let (tally, mut filed) = (world.ledger.tally(), 0);
    ensure!(tally.violations().is_empty(), "{tally}");
    for file in relays.iter().chain(&*gateways).flat_map(Node::databases) {
        let db = Connection::open(&file)?;
        let verdict: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
        ensure!(verdict == "ok", "{}: {verdict}", file.display());
        ensure!(!db.prepare("PRAGMA foreign_key_check")?.exists([])?, "{}: a row is orphaned", file.display());
        if file.ends_with("temporal.db") {
            filed += db.query_row("SELECT count(*) FROM messages", [], |row| row.get::<_, u32>(0))?;
        }
    }
    ensure!(u64::from(filed) == tally.accepted * 2, "history has {filed} messages, after {tally}");
    Ok(tally.to_string())
}

async fn come_to_rest(relay: &Node, gateways: &[Node]) -> Result<()> {
    let (began, mut times_at_rest) = (Instant::now(), 0);
    // Twice, since mail may move from one to another between two questions.
    while times_at_rest < 2 {
        let stored = ask(relay, "relay status").await?;
        let mut counts = vec![stored["spooled"].clone(), stored["queued"].clone()];
        for gateway in gateways {
            let queue = ask(gateway, "status").await?["queue"].take();
            counts.extend([queue["toAnswer"].clone(), queue["toSend"].clone()]);
        }
        times_at_rest = if counts.iter().all(|count| *count == 0) { times_at_rest + 1 } else { 0 };
        ensure!(began.elapsed() < Duration::from_secs(180), "work is stuck: {}", Value::from(counts));
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

/// Runs a command of `protege` in the node's workspace.
pub async fn ask(node: &Node, words: &str) -> Result<Value> {
    let mut command = Command::new(node.command.first().context("no command")?);
    let output = command.args(words.split(' ')).args(["--json", "--workspace"]).arg(node.workspace()).output().await?;
    serde_json::from_slice(&output.stdout).with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

/// Puts an old copy of the hub back. It lacks one accepted mail, and does not know that another was answered.
pub async fn catches_broken_promises(plan: &Plan) -> Result<String> {
    let mut site = Site::new(plan, WayOut::Direct).await?;
    let ([relay, gateway], world) = (&mut site.nodes, &site.world);
    let (hub, copy) = (gateway.workspace().join("memory/hub.db"), gateway.beside("copy.db"));
    relay.start().await?;
    gateway.start().await?;
    let stall = |stalled| world.model.manner.send_modify(|manner| manner.stalled = stalled);
    let mut sender = Sender::to(gateway.smtp);

    stall(true);
    sender.insist(&world.ledger, &Mail { request: ORDER, ..world.mail() }).await;
    Connection::open(&hub)?.execute("VACUUM INTO ?", [copy.to_string_lossy()])?;
    stall(false);
    world.ledger.wait(|tally| tally.answered == 1).await?;
    stall(true);
    sender.insist(&world.ledger, &world.mail()).await;
    gateway.kill();
    restore(&copy, &hub)?;
    stall(false);
    gateway.start().await?;

    let caught = check(&mut site).await.err().context("the ledger noticed nothing")?.to_string();
    let expected = ["1 accepted and never answered", "1 answered twice", "1 doubled tool effects"];
    ensure!(site.world.ledger.tally().violations() == expected, "the ledger says: {caught}");
    Ok(format!("it noticed: {caught}"))
}

fn restore(copy: &Path, hub: &Path) -> Result<()> {
    Connection::open(copy)?.pragma_update(None, "journal_mode", "WAL")?;
    ["db-wal", "db-shm"].iter().try_for_each(|extension| std::fs::remove_file(hub.with_extension(extension)))?;
    Ok(std::fs::rename(copy, hub)?)
}
