//! Lets replies on a topic go out without approval, once its drafts have proved reliable.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};
use toml_edit::{ArrayOfTables, DocumentMut, Table, value};

use super::{Rule, Rules};
use crate::gateway::Gateway;
use crate::persona::{Persona, RULES_FILE};
use crate::store::{self, Job, Verdict};
use crate::workspace::read_or_empty;

pub const USUAL_SAMPLE: u8 = 10;
/// A topic is judged on this many recent drafts.
/// Trust is offered once it has that many and at most one was not sent as written.
pub const DRAFTS_JUDGED: usize = 20;
const VERDICTS_READ: u32 = 20_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Topic {
    pub persona: String,
    pub label: String,
    pub drafts: usize,
    pub as_written: usize,
    pub is_trusted: bool,
}

impl Topic {
    pub fn has_earned_trust(&self) -> bool {
        self.drafts == DRAFTS_JUDGED && self.as_written + 1 >= self.drafts
    }

    pub fn has_lost_trust(&self) -> bool {
        self.is_trusted && self.as_written + 1 < self.drafts
    }
}

fn trusts(rule: &Rule, label: &String) -> bool {
    rule.approval == Some(false)
        && rule.enabled != Some(false)
        && (rule.has_label.contains(label) || rule.label.contains(label))
}

/// Returns whether the reply may skip approval. Every label on the thread must be trusted. A label that rules assign
/// must also match this message, since a thread can move to another topic.
pub(super) async fn lets_through(gateway: &Gateway, job: &Job, all: &[Rule], met: &[&Rule]) -> store::Result<bool> {
    let trusting = met.iter().filter(|rule| rule.approval == Some(false));
    let Some(sample) = trusting.map(|rule| rule.sample.unwrap_or(USUAL_SAMPLE)).max() else { return Ok(false) };
    // Sampling hashes the job's id, so that a retry gets the same result.
    let digest = Sha256::digest(&job.id);
    let is_sampled = u16::from_be_bytes([digest[0], digest[1]]) % 100 < u16::from(sample);
    let labels = gateway.hub.desk_state(&job.thread).await?.labels;
    let fits = |label: &String| {
        met.iter().any(|rule| rule.label.contains(label)) || all.iter().all(|rule| !rule.label.contains(label))
    };
    Ok(!is_sampled && labels.iter().all(|label| fits(label) && met.iter().any(|rule| trusts(rule, label))))
}

/// Returns the draft statistics of each label that has had drafts.
pub async fn topics(gateway: &Gateway) -> store::Result<Vec<Topic>> {
    let mut verdicts = BTreeMap::<_, Vec<_>>::new();
    for (persona, labels, verdict) in gateway.hub.verdicts(VERDICTS_READ).await? {
        labels.into_iter().for_each(|label| verdicts.entry((persona.clone(), label)).or_default().push(verdict));
    }
    let topic = |((persona, label), mut verdicts): ((String, String), Vec<Verdict>)| {
        let rules = Rules::of(&*gateway.personas.get(&persona)?).unwrap_or_default();
        verdicts.truncate(DRAFTS_JUDGED);
        let as_written = verdicts.iter().filter(|it| **it == Verdict::AsWritten).count();
        Some(Topic {
            is_trusted: rules.all.iter().any(|rule| trusts(rule, &label)),
            persona,
            label,
            drafts: verdicts.len(),
            as_written,
        })
    };
    Ok(verdicts.into_iter().filter_map(topic).collect())
}

/// Trusts `label` by editing the rules that hold only this label, or else by adding a rule.
/// The rest of the file keeps its formatting.
pub fn grant(persona: &Persona, label: &str) -> Result<()> {
    let text = persona.rules_file().map_or(Ok(String::new()), |file| read_or_empty(&file))?;
    let (known, mut document) = (Rules::parse(&text)?.all, text.parse::<DocumentMut>()?);
    let tables = document.entry("rule").or_insert(ArrayOfTables::new().into()).as_array_of_tables_mut();
    let tables = tables.context("write each rule as [[rule]] first")?;
    let is_about_it = |rule: &Rule| [&rule.label, &rule.has_label].iter().any(|labels| *labels == &[label]);
    for (table, _) in tables.iter_mut().zip(&known).filter(|(_, rule)| rule.approval == Some(true) && is_about_it(rule))
    {
        table["approval"] = value(false);
    }
    if !known.iter().any(|rule| trusts(rule, &label.into())) {
        let keys =
            [("name", value(format!("Trusted: {label}"))), ("has_label", value(label)), ("approval", value(false))];
        tables.push(Table::from_iter(keys.into_iter().chain([("sample", value(i64::from(USUAL_SAMPLE)))])));
    }
    Rules::parse(&document.to_string())?;
    Ok(postal::files::write_atomic(&persona.folder.join(RULES_FILE), document.to_string().as_bytes())?)
}
