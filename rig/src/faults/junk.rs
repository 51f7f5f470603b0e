//! Real mail with and without a flood of junk, at a gateway with its default limits and 1 GB of memory.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;

use super::Plan;
use crate::mail::Mail;
use crate::node::Node;
use crate::sender::Sender;
use crate::until;
use crate::world::World;

const REAL_MAILS: usize = 200;
const BETWEEN_REAL_MAILS: Duration = Duration::from_millis(150);
const NETWORKS: u32 = 100;
const JUNK_PER_NETWORK: u32 = 100;
const HUGE_MAILS: u32 = 8;
const MODEL_TIME: Duration = Duration::from_millis(500);
const PROMPT_TOKENS: u32 = 2000;
/// The default of `limits.persona_tokens_per_day`.
const TOKENS_PER_DAY: f64 = 10_000_000.0;

pub async fn flood(plan: &Plan) -> Result<String> {
    let world = World::start()?;
    world.model.manner.send_modify(|manner| (manner.delay, manner.prompt_tokens) = (MODEL_TIME, Some(PROMPT_TOKENS)));
    (0..100).for_each(|n| world.dns.set_txt(&format!("d{n}.example"), &["v=spf1 ip4:127.0.0.1 -all"]));
    let mut gateway = Node::gateway(&plan.binary, world.addresses)?;
    gateway.send_through(world.addresses)?;
    gateway.set("memory.vectors = false")?;
    let settings = gateway.workspace().join("protege.toml");
    std::fs::write(&settings, std::fs::read_to_string(&settings)?.replace("limits.enabled = false", ""))?;
    gateway.command.splice(0..0, ["prlimit".into(), "--data=1000000000".into()]);
    gateway.start().await?;

    let calm = median_wait(&world, gateway.smtp).await?;
    let forgers = join_all((0..NETWORKS).map(|network| forge(gateway.smtp, network)));
    let huge = join_all((0..HUGE_MAILS).map(|n| send_huge(gateway.smtp, n)));
    let (flooded, ..) = tokio::join!(median_wait(&world, gateway.smtp), forgers, huge);
    let flooded = flooded.with_context(|| gateway.last_words())?;

    let hub = rusqlite::Connection::open(gateway.workspace().join("memory/hub.db"))?;
    let number = |sql: &str| hub.query_row(sql, [], |row| row.get::<_, f64>(0));
    until("the junk to settle", || number("SELECT count(*) FROM jobs WHERE state IN ('ready', 'running')") == Ok(0.0))
        .await?;
    let share =
        number("SELECT total(input_tokens + output_tokens) FROM runs JOIN messages ON id = message WHERE lane = 2")?
            / TOKENS_PER_DAY;
    let (stored, peak) = (number("SELECT count(*) FROM messages WHERE lane = 2")?, gateway.megabytes("VmHWM")?);
    let report = format!(
        "all {REAL_MAILS} real mails answered, in a median of {flooded:.0?} against {calm:.0?} without junk; \
         {stored} junk mails stored, which took {:.2}% of the day's tokens; {peak:.0} MB at most",
        share * 100.0
    );
    // The last run that is admitted may overshoot the budget a little.
    let allowed = 0.1 + f64::from(PROMPT_TOKENS + 7) / TOKENS_PER_DAY;
    ensure!(flooded <= calm * 2 && share <= allowed, "{report}");
    Ok(report)
}

/// Sends the real mails, and returns the median time from connecting to the reply's arrival at the smarthost.
async fn median_wait(world: &World, port: u16) -> Result<Duration> {
    let send = async |nth: usize| {
        tokio::time::sleep(BETWEEN_REAL_MAILS * nth as u32).await;
        let (mail, began) = (world.mail(), Instant::now());
        Sender::to(port).insist(&world.ledger, &mail).await;
        (mail.number, began)
    };
    let mut waits = Vec::new();
    for (mail, began) in join_all((0..REAL_MAILS).map(send)).await {
        until("a real mail's reply", || world.ledger.answered_at(mail).is_some()).await?;
        waits.extend(world.ledger.answered_at(mail).map(|at| at - began));
    }
    waits.sort();
    Ok(waits[waits.len() / 2])
}

/// Sends one network's forged mail, spread over the time in which the real mail arrives. A fifth is flagged as spam.
async fn forge(port: u16, network: u32) {
    let (mut sender, to) = (Sender::to(port).from(Ipv4Addr::new(127, 2, network as u8, 1)), Mail::new(0).recipient());
    let pause = BETWEEN_REAL_MAILS * REAL_MAILS as u32 / JUNK_PER_NETWORK;
    tokio::time::sleep(pause * network / NETWORKS).await;
    let mut ticks = tokio::time::interval(pause);
    for n in 0..JUNK_PER_NETWORK {
        ticks.tick().await;
        let (from, flag) = (format!("x{network}.{n}@victim.example"), if n % 5 == 0 { "YES" } else { "NO" });
        let text =
            format!("From: {from}\r\nTo: {to}\r\nMessage-ID: <{from}>\r\nX-Spam-Flag: {flag}\r\n\r\nBuy now.\r\n");
        sender.hand_over(&from, &to, &text).await;
    }
}

async fn send_huge(port: u16, n: u32) {
    let (from, to) = (format!("huge{n}@victim.example"), Mail::new(0).recipient());
    let head = "Content-Type: application/zip; name=a.zip\r\nContent-Transfer-Encoding: base64";
    let text =
        format!("From: {from}\r\nTo: {to}\r\n{head}\r\n\r\n{}", format!("{}\r\n", "QUJD".repeat(19)).repeat(300_000));
    Sender::to(port).from(Ipv4Addr::new(127, 3, n as u8, 1)).hand_over(&from, &to, &text).await;
}
