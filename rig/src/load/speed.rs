//! Measures the path from mail in to reply out, optionally against another build or another mail agent.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Options;
use super::figures::{self, Round, millis};
use super::pump::Subject;
use crate::node::Node;

pub const NO_SYNTHESIS: &str = "memory.synthesis = false";
const MAILS: usize = 4000;
/// The peer gets a tenth of the mails, so that its round takes about as long as ours.
const MAILS_FOR_A_PEER: usize = 400;

pub async fn compare(binary: &Path, options: &Options, rounds: usize) -> Result<()> {
    let (mut ours, mut baseline, mut peer) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..rounds {
        ours.push(round(Subject::gateway(binary, NO_SYNTHESIS)?, MAILS).await?);
        if let Some(binary) = &options.baseline {
            baseline.push(round(Subject::gateway(&std::path::absolute(binary)?, NO_SYNTHESIS)?, MAILS).await?);
        }
        if let Some(script) = &options.peer {
            peer.push(round(prepare_peer(&std::path::absolute(script)?)?, MAILS_FOR_A_PEER).await?);
        }
    }
    figures::print("Speed, synthesis off", &[("protege", ours), ("baseline", baseline), ("peer", peer)]);
    Ok(())
}

async fn round(mut subject: Subject, mails: usize) -> Result<Round> {
    let first_start = subject.node.start().await?;
    subject.node.kill();
    let start = subject.node.start().await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let mut round = vec![
        ("ms to start, first time", millis(first_start)),
        ("ms to start", millis(start)),
        ("MB idle", subject.node.megabytes("VmRSS")?),
        ("MB idle, without mapped files", subject.node.megabytes("RssAnon")?),
    ];
    round.extend(subject.one_at_a_time().await?);
    round.extend(subject.under_load(mails).await?);
    round.extend([("MB at most", subject.node.megabytes("VmHWM")?), calls_per_mail(&subject)]);
    Ok(round)
}

fn calls_per_mail(Subject { world, .. }: &Subject) -> (&'static str, f64) {
    ("model calls a mail", world.model.calls.load(Relaxed) as f64 / world.ledger.tally().accepted as f64)
}

fn prepare_peer(script: &Path) -> Result<Subject> {
    Subject::new(|world| {
        world.model.manner.send_modify(|manner| manner.replies_by_tool = true);
        let node = Node::new("peer", vec![script.into(), "serve".into()])?;
        let at = world.addresses;
        let ports = [node.smtp, at.model.port(), at.smarthost.port(), at.dns.port()].map(|port| port.to_string());
        let prepared = Command::new(script).arg("prepare").args(ports).current_dir(node.workspace()).output()?;
        ensure!(prepared.status.success(), "the peer is not ready: {}", String::from_utf8_lossy(&prepared.stderr));
        Ok(node)
    })
}

/// Measures with synthesis on. Every mail starts a new conversation, which is the worst case.
pub async fn with_synthesis(binary: &Path, rounds: usize) -> Result<()> {
    let (mut embedded, mut keywords) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        embedded.push(synthesis_round(Subject::gateway(binary, "memory.quiet = '1s'")?).await?);
        keywords.push(synthesis_round(Subject::gateway(binary, "memory.quiet = '1s'\nmemory.vectors = false")?).await?);
    }
    figures::print("Synthesis on", &[("vectors", embedded), ("keywords", keywords)]);
    Ok(())
}

async fn synthesis_round(mut subject: Subject) -> Result<Round> {
    subject.node.start().await?;
    subject.send(1).await?;
    come_to_rest(&subject.node).await?;
    let (began, cpu, mails) = (Instant::now(), subject.node.cpu()?, 200);
    let mut round = subject.under_load(mails).await?;
    let rested = come_to_rest(&subject.node).await?;
    round.extend([
        ("mails a second, all learned", mails as f64 / (rested - began).as_secs_f64()),
        ("CPU ms a mail, all learned", millis(subject.node.cpu()? - cpu) / mails as f64),
        calls_per_mail(&subject),
    ]);
    Ok(round)
}

/// Waits until the node has been idle for longer than `memory.quiet`, and returns when it last used the CPU.
pub async fn come_to_rest(node: &Node) -> Result<Instant> {
    let (mut used, mut since) = (node.cpu()?, Instant::now());
    while since.elapsed() < Duration::from_secs(2) {
        tokio::time::sleep(Duration::from_millis(50)).await;
        if node.cpu()? != used {
            (used, since) = (node.cpu()?, Instant::now());
        }
    }
    Ok(since)
}
