//! Shows that the audit can fail.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use super::Plan;
use super::site::{Site, WayOut};
use crate::mail::{Mail, ORDER};
use crate::sender::Sender;

/// Restores an old copy of the hub, which lacks one accepted mail and the reply to another. The audit must notice.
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

    let caught = site.audit().await.err().context("the ledger noticed nothing")?.to_string();
    let expected = ["1 accepted and never answered", "1 answered twice", "1 doubled tool effects"];
    ensure!(site.world.ledger.tally().violations() == expected, "the ledger says: {caught}");
    Ok(format!("it noticed: {caught}"))
}

fn restore(copy: &Path, hub: &Path) -> Result<()> {
    Connection::open(copy)?.pragma_update(None, "journal_mode", "WAL")?;
    ["db-wal", "db-shm"].iter().try_for_each(|extension| std::fs::remove_file(hub.with_extension(extension)))?;
    Ok(std::fs::rename(copy, hub)?)
}
