//! Deletes messages once they are older than `retention.max_age`, and spam after 30 days.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::envelope::{ID_LENGTH, first_id_at};
use crate::gateway::Gateway;
use crate::{memory, store};

const PERIOD: Duration = Duration::from_hours(6);
const SPAM_AGE: Duration = Duration::from_hours(30 * 24);

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) {
    let ago = |age: Duration| store::now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)).max(0);
    let report = |what: &str, expired: Result<usize>| match expired {
        Ok(0) => {}
        Ok(messages) => tracing::info!(messages, "{what} were deleted"),
        Err(error) => tracing::error!(error = format!("{error:#}"), "cannot delete {what}"),
    };
    let work = async {
        loop {
            report("old spam mails", expire_spam(&gateway, ago(SPAM_AGE)).await);
            if let Some(max_age) = gateway.config.retention.max_age {
                report("old messages", expire(&gateway, ago(max_age)).await);
            }
            tokio::time::sleep(PERIOD).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

/// Deletes old spam. The hub is updated last, because its rows are how an interrupted pass finds the work again.
async fn expire_spam(gateway: &Gateway, before: i64) -> Result<usize> {
    let mut expired = 0;
    loop {
        let (old, mut gone, mut kept) = (gateway.hub.old_spam(before).await?, Vec::new(), Vec::new());
        let personas: BTreeSet<_> = old.iter().map(|(_, persona)| persona.clone()).collect();
        if old.is_empty() {
            return Ok(expired);
        }
        for (id, persona) in old {
            if gateway.histories.of(&persona).await?.expire_spam(&id).await? { &mut gone } else { &mut kept }.push(id);
        }
        personas
            .iter()
            .try_for_each(|persona| remove_attachments(gateway, persona, |id| gone.iter().any(|it| it == id)))?;
        expired += gone.len();
        gateway.hub.expire_spam(gone, kept).await?;
    }
}

/// Deletes the attachments of expired messages. An attachment's file name starts with its message's id.
pub(crate) fn remove_attachments(
    gateway: &Gateway,
    persona: &str,
    is_expired: impl Fn(&str) -> bool,
) -> std::io::Result<()> {
    let files = std::fs::read_dir(gateway.workspace.attachments_of(persona)).into_iter().flatten().flatten();
    let is_its = |file: &std::fs::DirEntry| {
        file.file_name()
            .to_string_lossy()
            .split_once('-')
            .is_some_and(|(id, _)| id.len() == ID_LENGTH && is_expired(id))
    };
    files.filter(is_its).try_for_each(|file| std::fs::remove_file(file.path()))
}

/// Deletes messages older than `before`. Each step selects by age, so the next pass completes an interrupted one.
async fn expire(gateway: &Gateway, before: i64) -> Result<usize> {
    let (unfinished, first_kept, mut expired) = (gateway.hub.unfinished_messages().await?, first_id_at(before), 0);
    let is_old = |id: &str| *id < *first_kept && !unfinished.iter().any(|kept| kept == id);
    for persona in gateway.histories.personas() {
        expired += gateway.histories.of(&persona).await?.expire(before, &unfinished).await?;
        remove_attachments(gateway, &persona, is_old)?;
    }
    gateway.hub.expire(before).await?;
    memory::refresh_active(gateway).await?;
    Ok(expired)
}
