//! A steady load for a long time. Memory, handles and the write-ahead logs must level off.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Plan;
use super::site::{Site, WayOut};
use crate::node::Node;

const MEASURES: [&str; 3] = ["MB of memory", "handles", "MB of WAL"];

fn sample(node: &Node) -> Result<[f64; 3]> {
    Ok([node.megabytes("VmRSS")?, node.handles()? as f64, node.wal_megabytes()])
}

pub async fn run(plan: &Plan) -> Result<String> {
    let mut site = Site::new(plan, WayOut::Relay).await?;
    site.pace.pause = Duration::from_millis(150);
    site.make_flaky();
    site.start().await?;
    // The highest value of each node and measure in each quarter of the time.
    let mut highest = [[[0.0; 4]; 3]; 2];
    for quarter in 0..4 {
        for _ in 0..plan.soak_minutes * 15 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            for (node, measures) in site.nodes.iter().zip(&mut highest) {
                for (value, quarters) in sample(node)?.into_iter().zip(measures) {
                    quarters[quarter] = value.max(quarters[quarter]);
                }
            }
        }
    }
    let (mut report, mut is_flat) = (site.settle().await?, true);
    for (node, measures) in site.nodes.iter().zip(highest) {
        for (measure, quarters @ [first, second, _, last]) in MEASURES.iter().zip(measures) {
            report += &format!("\n  {}, {measure}, highest in each quarter: {quarters:.0?}", node.name);
            is_flat &= last <= first.max(second) * 1.2 + 5.0;
        }
    }
    ensure!(is_flat, "something grows: {report}");
    Ok(report)
}
