//! A gateway whose model cannot keep up.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::pump::Subject;
use super::speed::NO_SYNTHESIS;
use crate::mail::Mail;

pub async fn slow_model(binary: &Path) -> Result<()> {
    println!("\nA model that takes 10 s");
    for runs in [100, 1_000] {
        // One persona may use only three quarters of the run slots.
        let mut subject =
            Subject::gateway(binary, &format!("{NO_SYNTHESIS}\nlimits.concurrent_runs = {}", runs * 4 / 3))?;
        subject.world.model.manner.send_modify(|manner| manner.delay = Duration::from_secs(10));
        subject.node.start().await?;
        let began = Instant::now();
        subject.under_load(runs).await?;
        let memory = subject.node.megabytes("VmHWM")?;
        println!("  {runs} runs: all answered in {:.1?}, in {memory:.0} MB", began.elapsed());
    }
    Ok(())
}

pub async fn backlog(binary: &Path) -> Result<()> {
    println!("\nA backlog at one persona");
    for mails in [10_000, 100_000] {
        let mut subject = Subject::gateway(binary, NO_SYNTHESIS)?;
        subject.node.add_persona("sales")?;
        subject.node.start().await?;
        subject.world.model.manner.send_modify(|manner| manner.stalled = true);
        subject.send(mails).await?;
        let waiting = subject.node.megabytes("VmRSS")?;

        subject.world.model.manner.send_modify(|manner| manner.stalled = false);
        subject.shape = Box::new(|mail| Mail { alias: "sales".into(), ..mail });
        let began = Instant::now();
        let other = subject.one_at_a_time().await?;
        let left = subject.world.ledger.tally().unanswered;
        ensure!(left > 0, "the other persona waited for the whole backlog");
        subject.drain().await?;
        let (time, most) = (began.elapsed(), subject.node.megabytes("VmHWM")?);
        println!("  {mails} mails: {waiting:.0} MB while they wait, {most:.0} MB at most, answered in {time:.1?}");
        println!("    another persona, with {left} still waiting afterwards: {other:.1?}");
    }
    Ok(())
}
