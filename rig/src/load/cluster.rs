//! What a mail costs a relay node and its PostgreSQL, in a small database and among a million keys.

use std::path::Path;

use anyhow::{Context, Result};
use testkit::Postgres;

use super::figures::{self, Round, millis};
use super::pump::Subject;
use super::speed::NO_SYNTHESIS;
use crate::mail::Mail;
use crate::node::{Node, cpu_of_family};
use crate::sender::Sender;

const GATEWAYS: u64 = 4;
const PERSONAS_EACH: u64 = 25;
const MAILS: usize = 2000;
const MORE_KEYS: &str = "
    INSERT INTO keys SELECT left(md5(n::text) || md5(n || '.'), 52), 2, sha256(n::text::bytea), false, '192.0.2.1', 0
        FROM generate_series(1, 1000000) AS n;
    INSERT INTO aliases SELECT left(key, 16), key FROM keys WHERE seen_at = 0;
    ANALYZE";

pub async fn cost(binary: &Path, rounds: usize) -> Result<()> {
    let start = || Postgres::start().context("no PostgreSQL");
    let (small, large) = (start()?, start()?);
    let (mut few, mut many, mut sqlite) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..rounds {
        sqlite.push(round(binary, None, number).await?);
        few.push(round(binary, Some(&small), number).await?);
        if number == 0 {
            round(binary, Some(&large), rounds).await?;
            large.query(MORE_KEYS);
            large.query("CHECKPOINT");
        }
        many.push(round(binary, Some(&large), number).await?);
    }
    let title = "Mail in, its reply out and the report, through one node";
    figures::print(title, &[("PostgreSQL", few), ("1M keys", many), ("SQLite", sqlite)]);
    let size = large.query("SELECT pg_size_pretty(pg_total_relation_size('keys') + pg_total_relation_size('aliases'))");
    println!("  a million keys with an alias each take {size}");
    Ok(())
}

/// Measures one round. It uses new aliases, because the database remembers the owners of the earlier ones.
async fn round(binary: &Path, database: Option<&Postgres>, number: usize) -> Result<Round> {
    let alias = move |persona: u64| format!("r{number}p{}", persona % (GATEWAYS * PERSONAS_EACH));
    let mut relay = Subject::new(|world| Node::relay(binary, world.addresses))?;
    database.iter().try_for_each(|database| relay.node.set(&format!("database.url = '{}'", database.url())))?;
    relay.node.start().await?;
    let mut gateways = Vec::new();
    for first in (0..GATEWAYS).map(|gateway| gateway * PERSONAS_EACH) {
        let mut gateway = Node::gateway_of(&alias(first), binary, relay.world.addresses)?;
        (1..PERSONAS_EACH).try_for_each(|persona| gateway.add_persona(&alias(first + persona)))?;
        gateway.set(&format!("{NO_SYNTHESIS}\nrelay.url = '{}'", relay.node.url()))?;
        gateway.start().await?;
        Sender::until_ready(relay.node.smtp, &Mail { alias: alias(first), ..Mail::new(0) }.recipient()).await?;
        gateways.push(gateway);
    }
    relay.shape = Box::new(move |mail| Mail { alias: alias(mail.number), ..mail });

    let used = |database: &Postgres| {
        let written = database.query("SELECT pg_current_wal_lsn() - '0/0'").parse::<f64>()?;
        anyhow::Ok((millis(cpu_of_family(database.pid())?), written / 1024.0))
    };
    let before = database.map(used).transpose()?;
    let mut round = relay.under_load(MAILS).await?;
    if let Some(((cpu_before, log_before), (cpu, log))) = before.zip(database.map(used).transpose()?) {
        round.push(("database CPU ms a reply", (cpu - cpu_before) / MAILS as f64));
        round.push(("database log KB a reply", (log - log_before) / MAILS as f64));
    }
    Ok(round)
}
