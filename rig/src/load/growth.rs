//! Measures reply times as a gateway's data grows, alternating with a new gateway for comparison.

use std::path::Path;

use anyhow::Result;

use super::figures::{self, median, millis};
use super::pump::Subject;
use super::speed::{NO_SYNTHESIS, come_to_rest};
use crate::mail::Mail;

const MAILS: usize = 2000;

/// Compares `grown` with a new gateway. If `mails` is `None`, it measures only latency, not throughput.
async fn beside_new(title: &str, binary: &Path, grown: &Subject, mails: Option<usize>, rounds: usize) -> Result<()> {
    let (mut large, mut small) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        let mut new = Subject::gateway(binary, NO_SYNTHESIS)?;
        new.node.start().await?;
        for (subject, rounds) in [(grown, &mut large), (&new, &mut small)] {
            come_to_rest(&grown.node).await?;
            let mut round = subject.one_at_a_time().await?;
            if let Some(mails) = mails {
                round.extend(subject.under_load(mails).await?);
            }
            round.push(("MB at most", subject.node.megabytes("VmHWM")?));
            rounds.push(round);
        }
    }
    figures::print(title, &[("grown", large), ("new", small)]);
    Ok(())
}

/// Measures a gateway with many personas. Each mail goes to the next persona, so its history is never already open.
pub async fn personas(binary: &Path, rounds: usize) -> Result<()> {
    for count in [1_000, 10_000] {
        let mut subject = Subject::gateway(binary, NO_SYNTHESIS)?;
        (0..count).try_for_each(|n| subject.node.add_persona(&format!("p{n}")))?;
        subject.node.command.splice(0..0, ["prlimit".into(), "--nofile=1024:1024".into()]);
        subject.shape = Box::new(move |mail| Mail { alias: format!("p{}", mail.number % count), ..mail });
        let first_start = subject.node.start().await?;
        let first_mails = subject.under_load(count as usize).await?;
        let mut starts = Vec::new();
        for _ in 0..rounds {
            subject.node.kill();
            starts.push(millis(subject.node.start().await?));
        }
        beside_new(&format!("{count} personas"), binary, &subject, Some(MAILS), rounds).await?;
        println!("  ready in {:.0} ms, the first time in {:.0} ms", median(starts), millis(first_start));
        println!("  {} handles open; each persona's first mail: {first_mails:.1?}", subject.node.handles()?);
    }
    Ok(())
}

/// The store is filled through SMTP, each mail from a new sender. A mail and its reply are two messages.
pub async fn messages(binary: &Path, rounds: usize) -> Result<()> {
    let mut subject = Subject::gateway(binary, NO_SYNTHESIS)?;
    subject.node.start().await?;
    for count in [100_000, 1_000_000] {
        while subject.world.ledger.tally().accepted * 2 < count {
            subject.under_load(MAILS).await?;
        }
        beside_new(&format!("{count} stored messages"), binary, &subject, Some(MAILS), rounds).await?;
    }
    Ok(())
}

/// Compares a reply in a long thread with the reply to a first mail, whose prompt has no history.
pub async fn thread(binary: &Path, rounds: usize) -> Result<()> {
    let mut subject = Subject::gateway(binary, NO_SYNTHESIS)?;
    subject.shape = Box::new(|mail| Mail { thread: 0, ..mail });
    subject.node.start().await?;
    for count in [500, 5_000] {
        subject.under_load(count / 2 - subject.world.ledger.tally().accepted as usize).await?;
        beside_new(&format!("A thread of {count} messages"), binary, &subject, None, rounds).await?;
    }
    Ok(())
}
