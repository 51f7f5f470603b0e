//! The `[standby]` and `[backup]` tables.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::litestream::Replica;

const DAY: Duration = Duration::from_hours(24);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StandbySettings {
    pub replica: Option<Replica>,
    #[serde(with = "humantime_serde")]
    relay_keeps: Option<Duration>,
}

impl StandbySettings {
    /// For how many seconds the relay is asked to keep copies of this gateway's mail.
    pub fn relay_keeps(&self) -> u32 {
        let wanted = self.relay_keeps.or(self.replica.as_ref().map(|_| DAY)).unwrap_or_default();
        wanted.as_secs().try_into().unwrap_or(u32::MAX)
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BackupSettings {
    /// Without it, no backups are scheduled.
    pub folder: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub every: Duration,
    pub keep: NonZeroUsize,
    /// Public keys that `age` understands.
    #[serde(deserialize_with = "super::texts")]
    pub encrypt_to: Vec<String>,
}

impl Default for BackupSettings {
    fn default() -> Self {
        Self { folder: None, every: DAY, keep: NonZeroUsize::MIN.saturating_add(6), encrypt_to: Vec::new() }
    }
}
