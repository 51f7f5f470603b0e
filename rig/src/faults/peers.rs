//! Stages with faults in the model, DNS, the smarthost and the clock.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::Plan;
use super::saboteur::{Mischief, Saboteur};
use super::site::{Site, WayOut};

pub async fn misbehaving(plan: &Plan, peer: fn(&Site) -> &Saboteur) -> Result<String> {
    let run = async |way_out| {
        let mut site = Site::running(plan, way_out).await?;
        for (mischief, times) in [(Mischief::Hang, 10), (Mischief::Reset, 1), (Mischief::Nonsense, 1)] {
            peer(&site).set(mischief);
            sleep(plan.outage() * times).await;
            peer(&site).set(Mischief::None);
            site.flows().await?;
        }
        anyhow::Ok(format!("\n  replies by {way_out:?}: {}", site.settle().await?))
    };
    let (relayed, direct) = tokio::try_join!(run(WayOut::Relay), run(WayOut::Direct))?;
    Ok(relayed + &direct)
}

/// Moves the clock a month ahead and back again, each time while runs and deliveries are waiting to be retried.
pub async fn clock_jump(plan: &Plan) -> Result<String> {
    let run = async |way_out| {
        let mut site = Site::new(plan, way_out).await?;
        let clock = site.nodes[0].beside("clock");
        let set_clock = |offset: &str| postal::files::write_atomic(&clock, offset.as_bytes());
        set_clock("+0")?;
        for node in &mut site.nodes {
            node.variables.extend([
                ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1".into()),
                ("FAKETIME_TIMESTAMP_FILE", clock.clone().into()),
                ("FAKETIME_CACHE_DURATION", "1".into()),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ]);
        }
        site.start().await?;
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", site.nodes[1].pid()?.as_raw_pid()))?;
        ensure!(maps.contains("libfaketime"), "this needs libfaketime");
        site.make_flaky();
        for offset in ["+30d", "+0"] {
            site.smarthost.set(Mischief::Reset);
            sleep(Duration::from_millis(300)).await;
            site.model.set(Mischief::Reset);
            sleep(Duration::from_millis(300)).await;
            set_clock(offset)?;
            // Wait until the servers have read the clock file again.
            sleep(Duration::from_millis(2500)).await;
            [&site.model, &site.smarthost].iter().for_each(|peer| peer.set(Mischief::None));
            site.flows().await?;
        }
        anyhow::Ok(format!("\n  replies by {way_out:?}: {}", site.settle().await?))
    };
    let (relayed, direct) = tokio::try_join!(run(WayOut::Relay), run(WayOut::Direct))?;
    Ok(relayed + &direct)
}
