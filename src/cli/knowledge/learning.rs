//! `knowledge learn`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::channels::bridges;
use crate::cli::output::{Output, listed, progress};
use crate::gateway::Gateway;
use crate::knowledge::learn::{self, Learnt, PastMail};
use crate::persona::Persona;

#[derive(clap::Args)]
pub struct Arguments {
    /// An mbox file, or a Maildir
    #[arg(required_unless_present = "mailbox", conflicts_with = "mailbox")]
    source: Option<PathBuf>,
    /// Read the Sent folder of this mailbox of the persona, by its name or address
    #[arg(long)]
    mailbox: Option<String>,
    /// An address or a domain whose answers are the team's. By default, the address that has answered the most people
    #[arg(long, value_delimiter = ',')]
    team: Vec<String>,
    /// How many of the latest conversations the model reads
    #[arg(long, default_value_t = 200)]
    limit: usize,
}

pub async fn run(arguments: Arguments, gateway: &Arc<Gateway>, persona: &Persona, out: Output) -> Result<()> {
    let Arguments { source, mailbox, team, limit } = arguments;
    let mut mail = PastMail::default();
    match mailbox {
        Some(name) => bridges::read_sent(gateway, persona, &name, limit.saturating_mul(3), |raw| mail.add(raw)).await?,
        None => mail = PastMail::read(&source.context("name an mbox or a Maildir")?)?,
    }
    let learnt = learn::learn(gateway, persona, mail, (team, limit), &progress("Learning")).await?;
    let Learnt { mails, team, conversations, conversations_read, proposals, problems } = &learnt;
    out.show(&learnt, || {
        let team = if team.is_empty() { "anyone".into() } else { listed(team) };
        let mut lines = vec![format!(
            "Of {mails} mails, {conversations} conversations were answered by {team}, and the model has read {conversations_read}."
        )];
        lines.extend(problems.iter().cloned().chain(proposals.iter().map(|it| format!("  {}  {}", it.id, it.title))));
        lines.push(match proposals.len() {
            0 if *conversations > 0 => "It proposes no article beyond those that exist or wait for approval.".into(),
            0 => "It proposes no article. If those are not your team's answers, name the team with --team.".into(),
            _ => "Nothing is public yet. Read them with `protege knowledge proposals`, and `approve` or `reject` each.".into(),
        });
        lines.join("\n")
    })
}
