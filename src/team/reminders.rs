//! The desk's timed work: ends snoozes, resolves quiet threads, and sends reminders about threads that wait too long.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use tokio_util::sync::CancellationToken;

use super::mail;
use crate::gateway::Gateway;
use crate::store::{self, DeskRow, Teammate};

const PACE: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(60));
const LINKS_SHOWN: usize = 20;

pub async fn keep_time(gateway: Arc<Gateway>, stop: CancellationToken) {
    let settings = &gateway.additions().desk;
    let pace = (settings.remind_after.min(settings.resolve_after) / 4).clamp(PACE.0, PACE.1);
    let work = async {
        loop {
            let passed = gateway.hub.apply_status_timers(ago(settings.resolve_after)).await;
            if let Err(error) = passed.and(remind(&gateway).await) {
                tracing::warn!(%error, "cannot bring the desk up to date");
            }
            tokio::time::sleep(pace).await;
        }
    };
    stop.run_until_cancelled(work).await;
}

fn ago(span: Duration) -> i64 {
    store::now().saturating_sub(i64::try_from(span.as_millis()).unwrap_or(i64::MAX))
}

/// Sends each person one mail about all overdue threads. An owner with no team already got a mail for each thread.
async fn remind(gateway: &Gateway) -> store::Result<()> {
    let (patience, team) = (gateway.additions().desk.remind_after, super::all(gateway).await?);
    if team.len() == 1 {
        return Ok(());
    }
    let (mut due, mut by_reader) = (Vec::new(), BTreeMap::<String, (Teammate, String, Vec<String>)>::new());
    for DeskRow { thread, persona, status_at, reminded, state, .. } in gateway.hub.open_since(ago(patience)).await? {
        let (since, now) = (DateTime::from_timestamp_millis(status_at).unwrap_or_default(), Utc::now());
        let Some(sender) = gateway.personas.get(&persona) else { continue };
        let hours = sender.additions().business_hours.as_ref();
        let waited =
            hours.map_or_else(|| (now - since).to_std().unwrap_or_default(), |hours| hours.between(since, now));
        if waited < patience.saturating_mul(u32::from(reminded) + 1) {
            continue;
        }
        let readers = match reminded {
            0 => super::responsible(gateway, &persona, state.assignee.as_deref()).await?,
            _ => team.iter().filter(|member| member.is_admin()).cloned().collect(),
        };
        for reader in readers {
            let entry = by_reader.entry(reader.address.clone()).or_insert((reader, persona.clone(), Vec::new()));
            entry.2.push(format!("- {}", mail::thread_link(gateway, &persona, &thread)));
        }
        due.push(thread);
    }
    let reminder = |(reader, persona, links): (Teammate, String, Vec<String>)| {
        let subject = match links.len() {
            1 => "A thread still needs a person".into(),
            count => format!("{count} threads still need a person"),
        };
        mail::notice(
            gateway,
            &*gateway.personas.get(&persona)?,
            &reader,
            &subject,
            links[..links.len().min(LINKS_SHOWN)].join("\n"),
        )
    };
    if due.is_empty() {
        Ok(())
    } else {
        gateway.hub.remind(due, by_reader.into_values().filter_map(reminder).collect()).await
    }
}
