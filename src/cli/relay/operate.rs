//! The relay operator's commands.

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use postal::key::PublicKey;
use relay::admin::Admin;
use relay::config::AliasPolicy;
use relay::operator::Operator;
use relay::store::{KeyRow, Order, Overview};
use serde::Serialize;
use serde_json::json;

use crate::cli::output::{Output, listed, local_time};

#[derive(Subcommand)]
pub enum Command {
    /// Show whether the relay runs, what it holds and what is blocked
    Status,
    /// List enrolled keys, today's busiest sender first
    Keys,
    /// List mail on its way out
    Queue {
        #[command(subcommand)]
        action: Option<Queue>,
    },
    /// Block a key, an alias's key, an IP address, or an outside mail address or domain, at once
    Block {
        target: String,
        /// A note for `relay status`
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// Lift a block
    Unblock { target: String },
    /// Decide who holds an alias
    #[command(subcommand)]
    Alias(Alias),
}

#[derive(Subcommand)]
pub enum Queue {
    /// The same as `relay queue`
    List,
    /// Try one delivery now, or without an id, all
    Retry { id: Option<i64> },
    /// Give up on a delivery; its gateway is told
    Drop { id: i64 },
}

#[derive(Subcommand)]
pub enum Alias {
    /// Give an alias to one key, taking it from any other
    Approve { alias: String, key: PublicKey },
    /// Take an alias from its holder, and withdraw its approval
    Revoke { alias: String },
}

pub async fn run(command: Command, operator: &Operator, admin: &Admin, out: Output) -> Result<()> {
    // Each arm gives the order, the JSON field and value to print, and the error for an order that changes nothing.
    let (order, field, value, missed) = match command {
        Command::Status => return status(operator, admin, out).await,
        Command::Keys => return keys(operator, admin, out).await,
        Command::Queue { action: None | Some(Queue::List) } => return queue(operator, out).await,
        Command::Queue { action: Some(Queue::Retry { id }) } => {
            let missed = id.map(|_| "is under way or not in the queue");
            (Order::Retry { delivery: id }, "retried", id.map_or("all".into(), |id| id.to_string()), missed)
        }
        Command::Queue { action: Some(Queue::Drop { id }) } => {
            (Order::Drop { delivery: id }, "dropped", id.to_string(), Some("is not in the queue"))
        }
        Command::Block { target, reason } => {
            let target = operator.target(&target).await?;
            (Order::Block { target: target.clone(), reason }, "blocked", target, None)
        }
        Command::Unblock { target } => {
            let target = operator.target(&target).await?;
            (Order::Unblock { target: target.clone() }, "unblocked", target, Some("is not blocked"))
        }
        Command::Alias(Alias::Approve { alias, key }) => {
            ensure!(operator.config.aliases != AliasPolicy::None, "relay.toml has aliases = \"none\"");
            let alias = bare(operator, &alias)?;
            (Order::Approve { alias: alias.clone(), key }, "approved", alias, None)
        }
        Command::Alias(Alias::Revoke { alias }) => {
            let alias = bare(operator, &alias)?;
            (Order::Revoke { alias: alias.clone() }, "revoked", alias, Some("is neither held nor approved"))
        }
    };
    if let (false, Some(missed)) = (operator.order(order).await?, missed) {
        bail!("{value} {missed}");
    }
    out.show(&json!({ field: value }), || format!("{field}: {value}"))
}

pub async fn migrate(workspace: &std::path::Path, out: Output) -> Result<()> {
    let moved = relay::migrate::to_postgres(workspace).await?;
    let Overview { keys, aliases, spooled, queued, .. } = moved;
    out.show(&moved, || {
        format!(
            "Moved to PostgreSQL: keys: {keys}, aliases: {aliases}, spooled: {spooled}, queued: {queued}.\n\
             Start the relay with `protege relay serve`, and delete data/relay.db.migrated once it works."
        )
    })
}

fn bare(operator: &Operator, alias: &str) -> Result<String> {
    let alias = alias.trim().to_lowercase();
    let alias = alias.strip_suffix(&format!("@{}", operator.config.mail_domain)).unwrap_or(&alias);
    relay::names::fault(alias).map_or(Ok(alias.into()), |fault| bail!("the alias {alias:?} is {fault}"))
}

async fn status(operator: &Operator, admin: &Admin, out: Output) -> Result<()> {
    let (config, instance) = (&operator.config, operator.running());
    let Overview { keys, aliases, spooled, spooled_bytes, queued } = operator.store.overview().await?;
    let (blocks, problems) =
        (operator.store.blocks().await?, [config.spam_problems().await, admin.problems().await?].concat());
    let value = json!({
        "running": instance.is_some(), "instance": instance, "mailDomain": config.mail_domain,
        "enrolment": config.enrolment, "aliasPolicy": config.aliases, "keys": keys, "aliases": aliases,
        "spooled": spooled, "spooledBytes": spooled_bytes, "queued": queued, "blocks": blocks, "problems": problems,
    });
    out.show(&value, || {
        let stopped =
            || format!("The relay for {} is not running; start it with `protege relay serve`", config.mail_domain);
        let mut lines = vec![
            instance.as_ref().map_or_else(stopped, |instance| super::serve::describe(config, instance)),
            format!("  Enrolled  keys: {keys}, aliases: {aliases}"),
            format!("  Spool     {spooled} waiting for gateways ({spooled_bytes} bytes)"),
            format!("  Queue     {queued} to deliver"),
        ];
        lines.extend(
            blocks.iter().map(|b| format!("  Blocked   {} since {} {}", b.target, local_time(b.since), b.reason)),
        );
        lines.extend(problems.iter().map(|problem| format!("  Problem   {problem}")));
        lines.join("\n")
    })
}

#[derive(Serialize)]
struct OwnedKey {
    #[serde(flatten)]
    row: KeyRow,
    account: String,
}

async fn keys(operator: &Operator, admin: &Admin, out: Output) -> Result<()> {
    let header = ["Key", "Account", "Aliases", "Version", "Last login", "From", "Spooled", "Sent today"];
    let mut accounts = admin.accounts_of_keys().await?;
    let owned = |row: KeyRow| OwnedKey { account: accounts.remove(&row.key.to_string()).unwrap_or_default(), row };
    let rows: Vec<_> = operator.store.keys().await?.into_iter().map(owned).collect();
    out.table(&rows, "No gateway has logged in yet.", header, |OwnedKey { row, account }| {
        [
            format!("{}{}", row.key, if row.blocked { " (blocked)" } else { "" }),
            account.clone(),
            listed(&row.aliases),
            u8::from(row.version).to_string(),
            local_time(row.last_login),
            row.network.clone(),
            row.spooled.to_string(),
            row.sent_today.to_string(),
        ]
    })
}

async fn queue(operator: &Operator, out: Output) -> Result<()> {
    let header = ["ID", "From", "To", "Tries", "Next try", "Why"];
    out.table(&operator.store.queue().await?, "The queue is empty.", header, |row| {
        [
            row.id.to_string(),
            row.from.as_ref().map_or("the relay".into(), ToString::to_string),
            listed(&row.recipients),
            row.attempts.to_string(),
            row.next_attempt.map_or("under way".into(), local_time),
            row.last_error.clone().unwrap_or_default(),
        ]
    })
}
