//! `memory import`: the whole file is checked first, and importing it again adds nothing.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::output::Output;
use crate::gateway::Gateway;
use crate::memory::Statement;
use crate::store::memory::{Note, Tier};

#[derive(Deserialize)]
struct Line {
    tier: Option<String>,
    at: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<Value>,
    conversation: Option<Value>,
    confidence: Option<f64>,
    #[serde(flatten)]
    statement: Statement,
}

pub async fn run(file: &Path, base: Note, gateway: &Gateway, out: Output) -> Result<()> {
    let text = postal::files::read_text(file).with_context(|| file.display().to_string())?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let note = |(line, number)| read(line, &base).with_context(|| format!("{}, line {number}", file.display()));
    let notes = lines.map(note).collect::<Result<Vec<_>>>().context("nothing was imported")?;
    let ids = gateway.hub.remember(notes).await?;
    ensure!(ids.iter().all(Option::is_some), "the identity is gone");
    gateway.workspace.wake_gateway()?;
    out.show(&json!({"imported": ids.len()}), || format!("Imported {}.", ids.len()))
}

fn read(line: &str, base: &Note) -> Result<Note> {
    let Line { tier, at, reference, conversation, confidence, statement } = serde_json::from_str(line)?;
    let tier = match tier.map(|tier| tier.trim().to_lowercase()).as_deref() {
        None | Some("fact") => Tier::Fact,
        Some("relationship") => Tier::Relationship,
        Some("episode") => Tier::Episode,
        Some(other) => bail!("the tier {other:?} is not one of fact, relationship, episode"),
    };
    let at = at.map(|at| time(&at)).transpose()?.unwrap_or(base.at);
    let confidence = confidence.unwrap_or(base.confidence);
    ensure!((0.0..=1.0).contains(&confidence), "confidence is from 0 to 1");
    let conversation = conversation.map(|name| name.as_str().map_or_else(|| name.to_string(), Into::into));
    statement.into_note(Note { tier, at, reference, conversation, confidence, ..base.clone() })
}

fn time(text: &str) -> Result<DateTime<Utc>> {
    text.trim().parse().ok().with_context(|| format!("`at` is {text:?}, not a time such as 2026-05-01T09:30:00Z"))
}
