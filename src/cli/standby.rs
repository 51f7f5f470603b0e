//! `standby`, and what `status` and `doctor` say about the relay's copies and the scheduled backups.

use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use clap::Subcommand;
use serde::Serialize;
use serde_json::json;

use super::output::{Output, local_time};
use super::report::Report;
use crate::channels::relay::copies;
use crate::gateway::Gateway;
use crate::instance::Instance;
use crate::operations::backup::{age, schedule};
use crate::workspace::Workspace;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Make this gateway the one that counts again, and shut out the other at the next start
    TakeOver,
}

pub(super) fn run(Command::TakeOver: Command, workspace: &Workspace, out: Output) -> Result<()> {
    ensure!(workspace.memory().exists(), "{} is no workspace", workspace.root().display());
    ensure!(Instance::running(workspace).is_none(), "this gateway is running, so none has taken over from it");
    workspace.take_over_at_next_start()?;
    out.show(&json!({"takesOver": true}), || {
        "At its next start this gateway shuts out the other, and fetches the mail that the relay has kept.\n\
         All else that was done at the other is lost, such as erasures, blocks and new personas. To keep that, \
         restore a backup of the other instead."
            .into()
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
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
        let settings = &gateway.additions().standby;
        let backups = schedule::folder(gateway)
            .map(|folder| Backups { latest: schedule::list(&folder).pop().map(|it| it.0), folder });
        let relay_keeps_seconds = copies::granted(gateway).await?.filter(|_| settings.relay_keeps() > 0);
        Ok(Self { relay_keeps_seconds, backups })
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let copies = self.relay_keeps_seconds.map(|seconds| format!("Copies    {}", describe_copies(seconds)));
        copies.into_iter().chain(self.backups.iter().map(|backups| format!("Backups   {backups}")))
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
        _ => {
            let time = humantime_serde::re::humantime::format_duration(Duration::from_secs(seconds.into()));
            format!("the relay keeps sealed copies of mail for {time}")
        }
    }
}

pub(super) async fn examine(report: &mut Report, gateway: &Gateway) {
    let Ok(Status { relay_keeps_seconds, backups }) = Status::read(gateway).await else { return };
    let (additions, config) = (gateway.additions(), &gateway.config);
    if additions.standby.relay_keeps() > 0 && (config.relay.url.is_none() || config.outbound.smtp.is_some()) {
        let detail = "mail that does not pass a relay may be lost or answered twice when a standby takes over";
        report.warn("copies", detail, "receive and send through a relay; see docs/standby.md");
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
