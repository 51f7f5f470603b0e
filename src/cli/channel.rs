//! `protege channel`: adding, listing and removing a persona's bots and mailboxes.

mod mailbox;
mod sign_in;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::{Output, listed};
use super::report::Report;
use crate::channels::bridges::{self, Trouble};
use crate::config::{Bot, Channel, MailboxOptions};
use crate::gateway::Gateway;
use crate::operations::channels::{self, Bound};
use crate::operations::personas::chosen;

#[derive(clap::Args)]
pub struct Arguments {
    /// Needed if there are several
    #[arg(long, global = true)]
    persona: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Bind a bot or a mailbox to a persona. A running gateway starts on it at once
    #[command(subcommand)]
    Add(New),
    /// List the channels, and how each stands
    List,
    /// Unbind one; its history stays
    Remove {
        /// A name or id from `channel list`
        name: String,
    },
    /// Sign in to a mailbox's provider again, for a new refresh token
    SignIn {
        /// A name or id from `channel list`
        name: String,
    },
}

#[derive(Subcommand)]
enum New {
    /// A Telegram bot
    Telegram(Bot),
    /// A Discord bot
    Discord(Bot),
    /// A mailbox at any provider
    Imap(Box<mailbox::Arguments>),
}

pub async fn run(Arguments { persona, command }: Arguments, gateway: &Arc<Gateway>, out: Output) -> Result<()> {
    let mut bound = channels::list(gateway).await?;
    if let Some(selector) = &persona {
        let persona = gateway.personas.select(selector)?;
        bound.retain(|channel| channel.persona == persona.id());
    }
    match command {
        Command::Add(channel) => add(gateway, persona.as_deref(), channel, out).await,
        Command::List => {
            let none = "No channels. `protege channel add --help` shows how to bind one.";
            out.table(&bound, none, ["Name", "Persona", "Account", "State"], |it| {
                [
                    it.name.clone(),
                    it.persona_name.clone(),
                    it.standing.account.clone().unwrap_or_default(),
                    it.describe(),
                ]
            })
        }
        Command::Remove { name } => {
            let channel = &named(bound, &name)?;
            let persona = gateway.personas.select(&channel.persona)?;
            gateway.personas.remove_channel(&persona, &channel.name)?;
            if let Some(Channel::Imap(account)) = persona.profile.channels.get(&channel.name)
                && let left @ 1.. = crate::channels::imap::count_copies(gateway, account).await?
            {
                eprintln!(
                    "warning: the Drafts folder of {} still holds {left} of the persona's drafts; delete them there. \
                     A reply from that address waits in the queue until the mailbox is added again",
                    account.address
                );
            }
            out.show(channel, || format!("Removed {} from {}.", channel.name, channel.persona_name))
        }
        Command::SignIn { name } => {
            let bound = named(bound, &name)?;
            let persona = gateway.personas.select(&bound.persona)?;
            let Some(channel @ Channel::Imap(account)) = persona.profile.channels.get(&bound.name) else {
                bail!("{} is no mailbox", bound.name)
            };
            sign_in::run(&gateway.workspace, account, &persona.options_of(&bound.name)).await?;
            let account = bridges::check(gateway, &persona, channel).await?;
            gateway.workspace.wake_gateway()?;
            out.show(&json!({"id": bound.id, "account": account}), || format!("{} logs in as {account}.", bound.name))
        }
    }
}

fn named(mut bound: Vec<Bound>, name: &str) -> Result<Bound> {
    bound.retain(|channel| [&channel.name, &channel.id].iter().any(|it| it.eq_ignore_ascii_case(name.trim())));
    ensure!(bound.len() < 2, "add --persona, one of: {}", listed(bound.iter().map(|channel| &channel.persona)));
    bound.pop().with_context(|| format!("no channel is named {name:?}; `protege channel list` shows them"))
}

async fn add(gateway: &Arc<Gateway>, persona: Option<&str>, new: New, out: Output) -> Result<()> {
    let (channel, options) = match new {
        New::Telegram(bot) => (Channel::Telegram(bot), MailboxOptions::default()),
        New::Discord(bot) => (Channel::Discord(bot), MailboxOptions::default()),
        New::Imap(arguments) => arguments.complete()?,
    };
    let (persona, kind) = (chosen(gateway, persona)?, channel.kind());
    gateway.personas.ensure_unbound(&channel)?;
    if let Channel::Imap(account) = &channel
        && options.auth_url.is_some()
        && account.token_env.as_ref().is_some_and(|variable| gateway.workspace.secret(variable).is_err())
    {
        sign_in::run(&gateway.workspace, account, &options).await?;
    }
    let account = match bridges::check_with(gateway, &persona, &channel, options.clone()).await {
        Err(Trouble::Refused(why)) => bail!("nothing was bound: {why}"),
        checked => checked.inspect_err(|trouble| eprintln!("warning: it does not work yet: {trouble}")).ok(),
    };
    bridges::skip_backlog(gateway, &persona, &channel).await?;
    let name = gateway.personas.bind(&persona, channel, options)?;
    let value = json!({"id": Bound::id(persona.id(), &name), "name": name, "kind": kind, "persona": persona.id(), "account": account});
    out.show(&value, || {
        format!(
            "{} answers on {name}{}.",
            persona.label(),
            account.iter().map(|it| format!(" as {it}")).collect::<String>()
        )
    })
}

pub async fn examine(report: &mut Report, gateway: &Arc<Gateway>) {
    let personas = gateway.personas.all();
    for persona in &personas {
        for (name, channel) in &persona.profile.channels {
            let checked =
                bridges::check(gateway, persona, channel).await.map(|account| format!("{name} logs in as {account}"));
            let checked = checked.map_err(|trouble| anyhow::anyhow!("{name} of {}: {trouble}", persona.label()));
            let fix = match channel {
                Channel::Imap(_) => "check its login, or run `protege channel sign-in`; see docs/mailboxes.md",
                _ => "check its secret and its URL; see docs/channels.md",
            };
            report.judge("channels", checked, fix);
        }
    }
    if let Some(owner) = gateway.config.owner_contact.as_ref().filter(|owner| owner.is_chat())
        && !personas.iter().any(|persona| gateway.reaches_owner(persona))
    {
        report.fault(
            "channels",
            format!("no bot reaches the owner at {owner}"),
            format!("protege channel add {}", owner.channel()),
        );
    }
}
