//! `standby`, and what `status` and `doctor` say about the replica and the scheduled backups.

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use clap::Subcommand;
use serde::Serialize;
use serde_json::json;

use super::output::{Output, local_time};
use super::report::Report;
use crate::channels::relay::copies;
use crate::counting::counted;
use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::litestream::Replica;
use crate::operations::backup::{age, schedule};
use crate::standby::{self, ReplicaStatus};
use crate::workspace::Workspace;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Fill an empty workspace from a replica. It takes over from the lost gateway when it starts
    Restore {
        /// The folder or URL that `standby.replica` names
        replica: String,
    },
    /// Make this gateway the one that counts again, and shut out the other at the next start
    TakeOver,
}

pub(super) async fn run(command: Command, workspace: &Workspace, out: Output) -> Result<()> {
    match command {
        Command::Restore { replica } => {
            let folder = std::fs::canonicalize(&replica).map(|folder| folder.display().to_string());
            let replica: Replica = folder.unwrap_or(replica).parse()?;
            super::moving::tidy_up_if_interrupted()?;
            let restored = standby::restore(workspace, &replica).await?;
            let configured =
                workspace.clone().read_additions().ok().and_then(|it| it.additions().standby.replica.clone());
            if let Some(other) = configured.filter(|other| other.to_string() != replica.to_string()) {
                eprintln!("The restored protege.toml names the replica {other}, so the gateway will write there.");
            }
            out.show(&restored, || {
                let doubt = if restored.is_at_checkpoint { "" } else { " Threads may lack the last mail before that." };
                format!(
                    "Restored {} and {} as of {}.{doubt} Erasures and other decisions after that must be made again.\n\
                     Run `protege serve` to take over from the lost gateway.",
                    counted(restored.histories, "history", "histories"),
                    counted(restored.files, "file", "files"),
                    local_time(restored.as_of)
                )
            })
        }
        Command::TakeOver => {
            ensure!(workspace.memory().exists(), "{} is no workspace", workspace.root().display());
            ensure!(Instance::running(workspace).is_none(), "this gateway is running, so none has taken over from it");
            standby::take_over(workspace)?;
            out.show(&json!({"takesOver": true}), || {
                "At its next start this gateway shuts out the other, fetches the mail that the relay has kept, and \
                 overwrites the replica.\nAll else that was done at the other is lost, such as erasures, blocks and new \
                 personas. To keep that, run `protege standby restore` in an empty folder instead."
                    .into()
            })
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    replica: Option<ReplicaStatus>,
    /// Absent until the relay has been asked.
    relay_keeps_seconds: Option<u32>,
    backups: Option<Backups>,
}

#[derive(Serialize)]
struct Backups {
    folder: std::path::PathBuf,
    latest: Option<DateTime<Utc>>,
}

impl Status {
    pub async fn read(gateway: &Gateway) -> Result<Self> {
        let (settings, replica) = (&gateway.additions().standby, ReplicaStatus::read(&gateway.workspace));
        let backups = schedule::folder(gateway)
            .map(|folder| Backups { latest: schedule::list(&folder).pop().map(|it| it.0), folder });
        let relay_keeps_seconds = copies::granted(gateway).await?.filter(|_| settings.relay_keeps() > 0);
        Ok(Self { replica, relay_keeps_seconds, backups })
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let replica = self.replica.iter().map(|replica| format!("Replica   {replica}"));
        let copies = self.relay_keeps_seconds.map(|seconds| format!("Copies    {}", describe_copies(seconds)));
        replica.chain(copies).chain(self.backups.iter().map(|backups| format!("Backups   {backups}")))
    }
}

impl std::fmt::Display for Backups {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let latest = self.latest.map_or("none yet".into(), |at| format!("the latest from {}", local_time(at)));
        write!(f, "in {}, {latest}", self.folder.display())
    }
}

fn describe_copies(seconds: u32) -> String {
    match seconds {
        0 => "the relay keeps no copies of mail".into(),
        1..3600 => format!("the relay keeps sealed copies of mail for {}", counted(seconds, "second", "seconds")),
        _ => format!("the relay keeps sealed copies of mail for {}", counted(seconds / 3600, "hour", "hours")),
    }
}

pub(super) async fn examine(report: &mut Report, gateway: &Gateway) {
    let Ok(Status { replica, relay_keeps_seconds, backups }) = Status::read(gateway).await else { return };
    let (additions, config) = (gateway.additions(), &gateway.config);
    if let Some(replica) = &replica {
        let is_missing = std::process::Command::new("litestream").arg("version").output().is_err();
        let is_foreign = replica.lag_seconds.is_none() && standby::before_start(&gateway.workspace).await.is_err();
        match replica.lag_seconds {
            _ if is_foreign => report.fault(
                "replica",
                "a standby has taken over, or another gateway shares it",
                "leave this one stopped, or see `protege standby take-over --help`",
            ),
            _ if is_missing => report.fault("replica", "`litestream` cannot be run", "install version 0.5.10 or later"),
            _ if replica.is_failing() => report.fault("replica", replica, "check standby.replica, and the way to it"),
            Some(_) => report.ok("replica", replica),
            None => report.warn("replica", replica, "start the gateway, or restart it if the setting is new"),
        }
        if config.relay.url.is_none() || config.outbound.smtp.is_some() {
            let detail = "mail that does not pass a relay may be lost or answered twice when a standby takes over";
            report.warn("replica", detail, "receive and send through a relay; see docs/standby.md");
        }
    }
    match relay_keeps_seconds {
        Some(seconds) if seconds < additions.standby.relay_keeps() => report.warn(
            "copies",
            describe_copies(seconds),
            "ask its operator to upgrade it or raise accounts.longest_keep",
        ),
        Some(seconds) => report.ok("copies", describe_copies(seconds)),
        None => {}
    }
    if let Err(error) = age::check(&additions.backup.encrypt_to) {
        report.fault("backups", error, "check backup.encrypt_to");
    }
    if let Some(backups) = backups {
        let age = backups.latest.map(|at| (Utc::now() - at).to_std().unwrap_or_default());
        match age.is_some_and(|age| age <= additions.backup.every.saturating_mul(2)) {
            true => report.ok("backups", backups),
            false => report.warn("backups", backups, "they are made while `protege serve` runs; see `protege logs`"),
        }
    }
}
