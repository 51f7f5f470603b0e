//! How far the replica lags, for `status`, `doctor` and the console.

use chrono::{DateTime, Local, Utc};
use serde::{Deserialize, Serialize};

use crate::instance::Instance;
use crate::litestream::Replica;
use crate::workspace::Workspace;

const PROGRESS_FILE: &str = "progress.json";
const TOLERABLE_LAG_SECONDS: i64 = 60;

/// How far the replica has got, as the gateway last left it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Progress {
    /// The replica's folder or URL.
    pub at: String,
    /// The replica has everything up to this time.
    pub complete_at: Option<DateTime<Utc>>,
    /// The time of the oldest change that it lacks.
    pub behind_since: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

impl Progress {
    /// What was recorded for another replica says nothing about this one.
    pub(super) fn read(workspace: &Workspace, replica: &Replica) -> Self {
        let (stored, at) = (std::fs::read(workspace.standby_file(PROGRESS_FILE)).ok(), replica.to_string());
        let stored = stored.and_then(|stored| serde_json::from_slice::<Self>(&stored).ok());
        stored.filter(|stored| stored.at == at).unwrap_or(Self { at, ..Self::default() })
    }

    pub(super) fn write(&self, workspace: &Workspace) {
        let text = serde_json::to_vec(self).unwrap_or_default();
        if let Err(error) = postal::files::write_secret(&workspace.standby_file(PROGRESS_FILE), &text) {
            tracing::error!(%error, "cannot record the replica's progress");
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReplicaStatus {
    /// Absent while the gateway is stopped, and until the replica has been complete for the first time.
    pub lag_seconds: Option<i64>,
    #[serde(flatten)]
    pub progress: Progress,
}

impl ReplicaStatus {
    /// Returns `None` if no replica is configured.
    pub fn read(workspace: &Workspace) -> Option<Self> {
        let progress = Progress::read(workspace, workspace.additions().standby.replica.as_ref()?);
        let lag = progress.behind_since.map_or(0, |since| (Utc::now() - since).num_seconds().max(1));
        let is_kept_up = Instance::running(workspace).is_some() && progress.complete_at.is_some();
        Some(Self { lag_seconds: is_kept_up.then_some(lag), progress })
    }

    pub fn is_failing(&self) -> bool {
        self.progress.error.is_some() || self.lag_seconds > Some(TOLERABLE_LAG_SECONDS)
    }
}

impl std::fmt::Display for ReplicaStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Progress { at, complete_at, error, .. } = &self.progress;
        match (self.lag_seconds, complete_at) {
            (Some(0), _) => write!(f, "{at} is up to date"),
            (Some(seconds), _) => write!(f, "{at} is {seconds} s behind"),
            (None, Some(time)) => write!(f, "{at} is complete up to {}", time.with_timezone(&Local).format("%F %T")),
            (None, None) => write!(f, "{at} has not been written by this gateway yet"),
        }?;
        error.iter().try_for_each(|error| write!(f, ": {error}"))
    }
}
