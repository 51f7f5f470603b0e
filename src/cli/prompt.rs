//! `protege prompt`: what the model would be given. It calls no model, and stores no message.

use std::fmt::Write;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use super::output::Output;
use super::thread;
use crate::envelope::{Trust, new_id};
use crate::gateway::Gateway;
use crate::harness::{Prompt, Run};
use crate::identity;
use crate::model::{Turn, estimate_tokens};
use crate::operations::{personas, trial};

#[derive(Args)]
pub struct Arguments {
    /// The message, which decides what is recalled
    #[arg(default_value = "")]
    text: String,
    /// The sender: a mail address, or channel:address
    #[arg(long, alias = "sender", default_value = "stranger@example.invalid")]
    from: String,
    /// Needed if there are several
    #[arg(long)]
    persona: Option<String>,
    /// Someone else whom the reply would go to
    #[arg(long)]
    cc: Vec<String>,
    /// As if nothing vouched for the sender
    #[arg(long)]
    unproven: bool,
    /// Continue this thread
    #[arg(long)]
    thread: Option<String>,
}

pub async fn run(arguments: Arguments, gateway: &Gateway, out: Output) -> Result<()> {
    let Arguments { text, from, persona, cc, unproven, thread } = arguments;
    let id = new_id();
    let (persona, thread) = match thread {
        Some(prefix) => thread::select(gateway, persona, &prefix).await.map(|it| (Some(it.persona), it.thread.id))?,
        None => (persona, id.clone()),
    };
    let persona = personas::chosen(gateway, persona.as_deref())?;
    let readers = [from].iter().chain(&cc).map(|reader| identity::parse_contact(reader)).collect::<Result<Vec<_>>>()?;
    let trust = if unproven { Trust::Unproven } else { Trust::Proven };
    let envelope = &trial::envelope(&persona, &readers, trust, &text).context("there is no sender")?;
    let standing = &identity::resolve(gateway, &persona, envelope).await?;
    let run = Run { gateway, persona: &persona, id: &id, thread: &thread, envelope, standing, images: Vec::new() };
    show(&Prompt::compile(&run, &gateway.config.prompt, false).await?, out)
}

fn show(prompt: &Prompt, out: Output) -> Result<()> {
    let turns = prompt.turns.iter().map(|turn| match turn {
        Turn::User { text, .. } => ("user", text),
        Turn::Assistant { text, .. } => ("assistant", text),
        Turn::ToolResult { text, .. } => ("tool", text),
    });
    let parts = prompt.layers.iter().map(|layer| (layer.name, &layer.text)).chain(turns.clone());
    let tokens: usize = parts.clone().map(|(_, text)| estimate_tokens(text)).sum();
    let turns: Value =
        turns.map(|(role, text)| json!({"role": role, "text": text, "tokens": estimate_tokens(text)})).collect();
    out.show(&json!({"layers": prompt.layers, "turns": turns, "tokens": tokens}), || {
        let mut shown = String::new();
        for (name, text) in parts {
            let _ = writeln!(shown, "── {name}, {} tokens\n{text}\n", estimate_tokens(text));
        }
        format!("{shown}── {tokens} tokens in all, estimated")
    })
}
