//! Reports on the conversations that began in a given period.

mod figures;
mod weekly;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use self::figures::{FIGURES, Figure};
pub use self::weekly::keep_mailing;
use crate::gateway::Gateway;
use crate::store::identities::operator_contact;
use crate::store::{self, Conversation};
use crate::team;

pub const ALL: &str = "All";

#[derive(Clone, Copy, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Persona,
    Label,
    Member,
}

pub struct Report<'a> {
    gateway: &'a Gateway,
    pub period: (DateTime<Utc>, DateTime<Utc>),
    pub conversations: Vec<Conversation>,
}

/// A group's name, and its value for each of [`FIGURES`].
pub type Column = (String, Vec<Option<f64>>);

impl<'a> Report<'a> {
    pub async fn of(
        gateway: &'a Gateway,
        period: (DateTime<Utc>, DateTime<Utc>),
        persona: Option<&str>,
    ) -> store::Result<Self> {
        let mut conversations =
            gateway.hub.conversations(period.0.timestamp_millis(), period.1.timestamp_millis()).await?;
        conversations.retain(|it| persona.is_none_or(|persona| it.persona == persona));
        Ok(Self { gateway, period, conversations })
    }

    /// Returns all conversations and then each group, largest first. A conversation with two labels is in both groups.
    fn groups(&self, by: Grouping) -> Vec<(String, Vec<&Conversation>)> {
        let (mut groups, owner, operator) =
            (BTreeMap::<_, Vec<_>>::new(), team::owner(self.gateway).address, operator_contact());
        for it in &self.conversations {
            let keys = match (by, it.member.as_deref()) {
                (Grouping::Persona, _) => vec![&*it.persona],
                (Grouping::Label, _) if it.labels.is_empty() => vec!["No label"],
                (Grouping::Label, _) => it.labels.iter().map(String::as_str).collect(),
                (Grouping::Member, Some(member)) if member == operator.address() => vec![&*owner],
                (Grouping::Member, member) => vec![member.unwrap_or("No member")],
            };
            keys.into_iter().for_each(|key| groups.entry(key).or_default().push(it));
        }
        let name = |key: &str| match self.gateway.personas.get(key).filter(|_| by == Grouping::Persona) {
            Some(persona) => persona.label(),
            None => key.into(),
        };
        let mut groups: Vec<_> = groups.into_iter().map(|(key, members)| (name(key), members)).collect();
        groups.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
        groups.insert(0, (ALL.into(), self.conversations.iter().collect()));
        groups
    }

    pub fn columns(&self, by: Grouping) -> Vec<Column> {
        let values = |members: &[&Conversation]| {
            FIGURES.iter().map(|it| it.over(members, &self.gateway.additions().reports)).collect()
        };
        self.groups(by).into_iter().map(|(name, members)| (name, values(&members))).collect()
    }

    /// Returns the conversations that count towards one figure of one group, newest first.
    pub fn behind(&self, figure: &str, by: Grouping, group: &str) -> Result<(&'static Figure, Vec<&Conversation>)> {
        let keys = || FIGURES.each_ref().map(|it| it.key).join(", ");
        let figure = FIGURES
            .iter()
            .find(|it| it.key.eq_ignore_ascii_case(figure.trim()))
            .with_context(|| format!("the figures are {}", keys()))?;
        let members = self.groups(by).into_iter().filter(|(name, _)| name == group).flat_map(|(_, members)| members);
        Ok((figure, members.filter(|it| (figure.of)(it, &self.gateway.additions().reports).is_some()).rev().collect()))
    }

    pub fn to_json(&self, by: Grouping) -> Value {
        let number = |value: Option<f64>| value.map(|it| if it.fract() == 0.0 { json!(it as i64) } else { json!(it) });
        let mut columns = self.columns(by).into_iter().map(|(name, values)| {
            let figures = FIGURES.iter().zip(values).map(|(figure, value)| (figure.key.into(), json!(number(value))));
            Map::from_iter([("name".into(), name.into())].into_iter().chain(figures))
        });
        json!({"since": self.period.0, "until": self.period.1, "all": columns.next(), "groups": columns.collect::<Vec<_>>()})
    }

    pub fn to_csv(&self, by: Grouping) -> Result<Vec<u8>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(["name"].into_iter().chain(FIGURES.iter().map(|it| it.key)))?;
        for (name, values) in self.columns(by) {
            // The name is escaped, because a spreadsheet would treat these characters as the start of a formula.
            let name = if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name };
            csv.write_record(
                [name].into_iter().chain(values.into_iter().map(|it| it.map(|it| it.to_string()).unwrap_or_default())),
            )?;
        }
        Ok(csv.into_inner()?)
    }
}
