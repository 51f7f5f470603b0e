//! What a persona's rules would have done with its past mail.

use anyhow::Result;
use chrono::DateTime;

use crate::gateway::Gateway;
use crate::persona::Persona;
use crate::rules::{self, Rule, Rules};
use crate::store::{Direction, MailSearch, Record};

/// How many recent messages are tried. A topic rule embeds each, which takes the embedded model some seconds in total.
pub(crate) const LATEST: usize = 100;

pub(crate) struct Trial {
    /// How many messages were looked at.
    pub messages: usize,
    /// Each rule with the messages it matches. Disabled rules are included, so that a rule can be tried before it is
    /// enabled.
    pub rules: Vec<(Rule, Vec<Record>)>,
}

pub(crate) async fn try_on_past_mail(gateway: &Gateway, persona: &Persona) -> Result<Trial> {
    let all = Rules::of(persona)?.all;
    let search = MailSearch { limit: 3 * LATEST as u32, ..MailSearch::default() };
    let mut past = gateway.histories.of(persona.id()).await?.search(search, &gateway.hub.admins()).await?;
    past.retain(|record| record.direction == Direction::Inbound);
    past.truncate(LATEST);
    let mut matches = vec![Vec::new(); all.len()];
    for record in &past {
        let message = (&record.message, DateTime::from_timestamp_millis(record.at).unwrap_or_default());
        rules::matching(gateway, persona, &all, (&record.id, &record.thread), message)
            .await?
            .into_iter()
            .for_each(|n| matches[n].push(record.clone()));
    }
    Ok(Trial { messages: past.len(), rules: all.into_iter().zip(matches).collect() })
}
