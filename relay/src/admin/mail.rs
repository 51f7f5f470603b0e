//! Where mail is: the queue by destination, and one mail's path.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Admin, MailPath};
use crate::store::engine::run;
use crate::store::{QueueRow, trail};

const DELIVERIES_SHOWN: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Destination {
    pub domain: String,
    pub waiting: usize,
    pub oldest: Option<DateTime<Utc>>,
    /// The oldest few deliveries, each with its last error from the receiving server.
    pub deliveries: Vec<QueueRow>,
}

impl Admin {
    /// Returns the outbound queue grouped by domain, with the largest group first.
    pub async fn destinations(&self) -> Result<Vec<Destination>> {
        let mut by_domain = BTreeMap::<String, Vec<QueueRow>>::new();
        for row in self.engine.store().queue().await? {
            by_domain.entry(row.recipients.first().map_or("", |to| to.domain()).into()).or_default().push(row);
        }
        let destination = |(domain, rows): (String, Vec<QueueRow>)| Destination {
            domain,
            waiting: rows.len(),
            oldest: rows.first().map(|row| row.queued_at),
            deliveries: rows.into_iter().take(DELIVERIES_SHOWN).collect(),
        };
        let mut all: Vec<_> = by_domain.into_iter().map(destination).collect();
        all.sort_by_key(|destination| std::cmp::Reverse(destination.waiting));
        Ok(all)
    }

    /// Returns the latest 20 mails of the last week whose Message-ID, address or relay id is `query`.
    pub async fn trace(&self, query: &str) -> Result<Vec<MailPath>> {
        run!(read self.engine, trail::search(query))
    }
}
