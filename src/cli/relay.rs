//! Running a relay, or joining one.

mod accounts;
mod bootstrap;
mod domains;
mod inspect;
mod operate;
mod serve;
pub(super) mod zone;

use anyhow::Result;
use clap::Subcommand;
use relay::admin::Admin;
use relay::operator::Operator;

use super::output::Output;
use crate::workspace::Workspace;

#[derive(Subcommand)]
pub enum Command {
    /// Point this gateway at a relay, and print its addresses
    Bootstrap(bootstrap::Arguments),
    /// Run the relay in the foreground, as relay.toml says
    Serve,
    /// Print the DNS records that the relay needs, and check them
    Dns {
        /// Fail unless all of them are in place
        #[arg(long)]
        check: bool,
    },
    /// Move a stopped relay from SQLite to the PostgreSQL database in database.url
    Migrate,
    /// Add, limit, suspend and remove customers' accounts
    #[command(subcommand)]
    Account(accounts::Command),
    /// Let a key enrol, or without one, print a code for a gateway's owner
    Invite(accounts::Invite),
    /// Manage the accounts' domains, and every domain's DKIM keys
    #[command(subcommand)]
    Domain(domains::Command),
    /// Print a link that logs in to the operator's pages
    Console,
    /// Manage tokens for the operator's API
    #[command(subcommand)]
    Token(inspect::Token),
    /// Show what has happened to the mails with a Message-ID, an address, or the id in the relay's 250
    Trace { query: String },
    #[command(flatten)]
    Operate(operate::Command),
}

pub async fn run(command: Command, workspace: &Workspace, out: Output) -> Result<()> {
    let (root, admin) = (workspace.root(), || Admin::open(workspace.root()));
    match command {
        Command::Bootstrap(arguments) => bootstrap::run(arguments, workspace, out).await,
        Command::Dns { check } => domains::dns(&*admin()?, check, out).await,
        Command::Serve => serve::run(root, out).await,
        Command::Migrate => operate::migrate(root, out).await,
        Command::Account(command) => accounts::run(command, &*admin()?, out).await,
        Command::Invite(arguments) => accounts::invite(arguments, root, out).await,
        Command::Domain(command) => domains::run(command, &*admin()?, out).await,
        Command::Console => inspect::console(root, out).await,
        Command::Token(command) => inspect::token(command, &*admin()?, out).await,
        Command::Trace { query } => inspect::trace(&query, &*admin()?, out).await,
        Command::Operate(command) => operate::run(command, &Operator::open(root)?, &*admin()?, out).await,
    }
}
