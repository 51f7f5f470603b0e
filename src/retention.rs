//! Deletes messages once they are older than `retention.max_age`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::envelope::{ID_LENGTH, first_id_at};
use crate::gateway::Gateway;
use crate::{memory, store};

const PERIOD: Duration = Duration::from_hours(6);

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) {
    let Some(max_age) = gateway.config.retention.max_age else { return };
    let work = async {
        loop {
            match expire(
                &gateway,
                store::now().saturating_sub(max_age.as_millis().try_into().unwrap_or(i64::MAX)).max(0),
            )
            .await
            {
                Ok(0) => {}
                Ok(messages) => tracing::info!(messages, "old messages were deleted"),
                Err(error) => tracing::error!(error = format!("{error:#}"), "cannot delete old messages"),
            }
            tokio::time::sleep(PERIOD).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

/// Each step finds its work by age, so one that was cut short is made up for the next time.
async fn expire(gateway: &Gateway, before: i64) -> Result<usize> {
    let (unfinished, first_kept, mut expired) = (gateway.hub.unfinished_messages().await?, first_id_at(before), 0);
    let is_old = |id: &str| *id < *first_kept && !unfinished.iter().any(|kept| kept == id);
    for persona in gateway.histories.personas() {
        expired += gateway.histories.of(&persona).await?.expire(before, &unfinished).await?;
        // An attachment is named after its message.
        for file in std::fs::read_dir(gateway.workspace.attachments_of(&persona)).into_iter().flatten().flatten() {
            if file
                .file_name()
                .to_string_lossy()
                .split_once('-')
                .is_some_and(|(id, _)| id.len() == ID_LENGTH && is_old(id))
            {
                std::fs::remove_file(file.path())?;
            }
        }
    }
    gateway.hub.expire(before).await?;
    memory::refresh_active(gateway).await?;
    Ok(expired)
}
