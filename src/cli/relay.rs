//! Running a relay, or joining one.

mod bootstrap;
mod dns;
mod operate;
mod serve;

use anyhow::Result;
use clap::Subcommand;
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
    #[command(flatten)]
    Operate(operate::Command),
}

pub async fn run(command: Command, workspace: &Workspace, out: Output) -> Result<()> {
    match command {
        Command::Bootstrap(arguments) => bootstrap::run(arguments, workspace, out).await,
        Command::Dns { check } => dns::run(workspace.root(), check, out).await,
        Command::Serve => serve::run(workspace.root(), out).await,
        Command::Migrate => operate::migrate(workspace.root(), out).await,
        Command::Operate(command) => operate::run(command, &Operator::open(workspace.root())?, out).await,
    }
}
