//! The invariants that are checked after every stage.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use serde_json::Value;
use tokio::process::Command;

use crate::node::Node;
use crate::world::World;

/// Waits until no server has work left, so that a late duplicate reply is caught too. Then kills the servers, and
/// checks the ledger and the databases.
pub async fn check_all(world: &World, relays: &mut [Node], gateways: &mut [Node]) -> Result<String> {
    let relay = relays.first().context("no relay")?;
    come_to_rest(relay, gateways).await?;
    let mut parked = Vec::new();
    for gateway in &*gateways {
        parked.extend(ask(gateway, "queue list").await?.as_array().into_iter().flatten().map(Value::to_string));
    }
    relays.iter_mut().chain(&mut *gateways).for_each(Node::kill);
    let tally = world.ledger.tally();
    ensure!(tally.violations().is_empty(), "{tally}; left in the queues: [{}]", parked.join(", "));
    let filed = check_databases(relays.iter().chain(&*gateways))?;
    ensure!(u64::from(filed) == tally.accepted * 2, "history has {filed} messages, after {tally}");
    Ok(tally.to_string())
}

/// Checks the integrity of the nodes' databases, and returns how many messages their histories hold.
pub fn check_databases<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Result<u32> {
    let mut filed = 0;
    for file in nodes.into_iter().flat_map(Node::databases) {
        let db = Connection::open(&file)?;
        let verdict: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
        ensure!(verdict == "ok", "{}: {verdict}", file.display());
        ensure!(!db.prepare("PRAGMA foreign_key_check")?.exists([])?, "{}: a row is orphaned", file.display());
        if file.ends_with("temporal.db") {
            filed += db.query_row("SELECT count(*) FROM messages", [], |row| row.get::<_, u32>(0))?;
        }
    }
    Ok(filed)
}

pub async fn come_to_rest(relay: &Node, gateways: &[Node]) -> Result<()> {
    let (began, mut times_at_rest) = (Instant::now(), 0);
    // Require two idle rounds, because mail may move from one server to another between two status queries.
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
