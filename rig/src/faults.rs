//! The fault campaign: `cargo bench --bench faults -- --help`.

mod audit;
mod cluster;
mod crashes;
mod crowd;
mod disk;
mod junk;
mod losses;
mod peers;
mod proof;
mod saboteur;
mod site;
mod soak;
mod trace;
mod traffic;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum};

#[derive(Clone, Parser)]
pub struct Plan {
    /// What to try; by default, all of it
    stages: Vec<Stage>,
    /// Chooses the mails, whom to kill and when
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    #[arg(long, default_value_t = 1000)]
    pub kills: u32,
    /// How often the gateway's workspace is deleted
    #[arg(long, default_value_t = 50)]
    pub losses: u32,
    /// How many unanswered mails make the senders wait
    #[arg(long, default_value_t = 100)]
    pub backlog: u64,
    /// How long a peer misbehaves. One that hangs does so for ten times as long
    #[arg(long, default_value_t = 7000)]
    pub outage_ms: u64,
    #[arg(long, default_value_t = 20)]
    pub soak_minutes: u32,
    /// How many gateways the cluster serves
    #[arg(long, default_value_t = 100)]
    pub gateways: usize,
    #[arg(long, default_value_t = 10_000)]
    pub cluster_mails: usize,
    /// The binary to try
    #[arg(long)]
    pub binary: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Stage {
    /// Break the promises on purpose, to see the ledger notice
    Ledger,
    /// `kill -9` at random moments
    Kills,
    /// The gateway's whole workspace is deleted under load, and a standby starts from the replica
    Losses,
    /// A crash before and after each kind of commit; only a debug build has these fail points
    CommitBoundaries,
    /// A message that crashes its run
    Poison,
    /// A system-call trace, in which each fsync must come before its `250`
    FsyncOrder,
    /// A disk that is full; needs root, to mount a small one
    FullDisk,
    FailingFsync,
    LockedDatabase,
    ClockJump,
    /// A model that hangs, resets and talks nonsense
    Model,
    /// A DNS server that does
    Dns,
    /// A smarthost that does
    Smarthost,
    /// 1,000 slow or idle connections
    Crowd,
    /// Three nodes on PostgreSQL, which are killed and paused, and lose their database
    Cluster,
    Soak,
    /// 10,000 forged mails, spam and huge mails among 200 real ones, in 1 GB of memory
    Junk,
}

impl Plan {
    /// Short enough for the tests.
    pub fn slice(binary: &str) -> Self {
        Self::parse_from([
            "",
            "--kills=10",
            "--losses=3",
            "--backlog=4",
            "--outage-ms=300",
            "--gateways=3",
            "--cluster-mails=75",
            "--binary",
            binary,
        ])
    }

    /// Fails if a promise was broken, and otherwise says what happened.
    pub fn run(&self, stage: Stage) -> Result<String> {
        crate::block_on(async {
            match stage {
                Stage::Ledger => proof::catches_broken_promises(self).await,
                Stage::Kills => crashes::kills(self).await,
                Stage::Losses => losses::run(self).await,
                Stage::CommitBoundaries => crashes::commit_boundaries(self).await,
                Stage::Poison => crashes::poison(self).await,
                Stage::FsyncOrder => trace::fsync_order(self).await,
                Stage::FullDisk => disk::full(self).await,
                Stage::FailingFsync => disk::failing_fsync(self).await,
                Stage::LockedDatabase => disk::locked(self).await,
                Stage::ClockJump => peers::clock_jump(self).await,
                Stage::Model => peers::misbehaving(self, |site| &site.model).await,
                Stage::Dns => peers::misbehaving(self, |site| &site.dns).await,
                Stage::Smarthost => peers::misbehaving(self, |site| &site.smarthost).await,
                Stage::Crowd => crowd::gather(self).await,
                Stage::Cluster => cluster::run(self).await,
                Stage::Soak => soak::run(self).await,
                Stage::Junk => junk::flood(self).await,
            }
        })
    }

    fn outage(&self) -> Duration {
        Duration::from_millis(self.outage_ms)
    }
}

pub fn main(built: &'static str) -> Result<()> {
    let command = Plan::command().mut_arg("binary", |binary| binary.required(false).default_value(built));
    let mut plan = Plan::from_arg_matches(&command.get_matches())?;
    plan.binary = std::path::absolute(&plan.binary)?;
    let is_wanted = |stage: &&Stage| match plan.stages.as_slice() {
        [] => **stage != Stage::CommitBoundaries || cfg!(debug_assertions),
        named => named.contains(stage),
    };
    let mut failures = 0;
    for stage in Stage::value_variants().iter().filter(is_wanted) {
        let outcome = plan.run(*stage).inspect_err(|_| failures += 1);
        println!("{stage:?}: {}", outcome.unwrap_or_else(|error| format!("FAILED: {error:#}")));
    }
    ensure!(failures == 0, "{failures} stages failed");
    Ok(())
}
