//! The load generator: `cargo bench --bench load -- --help`.

mod cluster;
mod figures;
mod growth;
mod postfix;
mod pressure;
mod pump;
mod relay;
mod speed;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
pub struct Options {
    /// What to measure; by default, all of it
    parts: Vec<Part>,
    /// How many rounds a median is taken of
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Measure this binary, and not the one just built
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Another build of protege, for `speed` to measure in turn with this one
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// A script that runs another mail agent, for `speed` likewise (see docs/performance.md)
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Replies a second, CPU, latency, memory and start-up
    Speed,
    /// Replies a second and model calls with synthesis on
    Synthesis,
    /// Mails a second through the relay, beside Postfix
    Relay,
    /// 10,000 gateways on one relay
    Gateways,
    /// What a reply costs a relay node and its PostgreSQL
    Cluster,
    /// 10,000 personas on one gateway
    Personas,
    /// 1,000,000 stored messages
    Messages,
    /// A thread of 5,000 messages
    Thread,
    /// 1,000 runs that wait for a slow model
    SlowModel,
    /// A backlog of 100,000 mails at one persona, and the time that another then takes
    Backlog,
}

pub fn main(built: &str) -> Result<()> {
    let options = Options::parse();
    let binary = &std::path::absolute(options.binary.as_deref().unwrap_or(built.as_ref()))?;
    let rounds = options.rounds.max(1);
    for part in Part::value_variants().iter().filter(|part| options.parts.is_empty() || options.parts.contains(part)) {
        crate::block_on(async {
            match part {
                Part::Speed => speed::compare(binary, &options, rounds).await,
                Part::Synthesis => speed::with_synthesis(binary, rounds).await,
                Part::Relay => relay::beside_postfix(binary, rounds).await,
                Part::Gateways => relay::many_gateways(binary).await,
                Part::Cluster => cluster::cost(binary, rounds).await,
                Part::Personas => growth::personas(binary, rounds).await,
                Part::Messages => growth::messages(binary, rounds).await,
                Part::Thread => growth::thread(binary, rounds).await,
                Part::SlowModel => pressure::slow_model(binary).await,
                Part::Backlog => pressure::backlog(binary).await,
            }
        })?;
    }
    Ok(())
}
