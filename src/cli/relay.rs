//! Running a relay.

mod operate;
mod serve;

use anyhow::Result;
use clap::Subcommand;
use relay::operator::Operator;

use super::output::Output;
use crate::workspace::Workspace;

#[derive(Subcommand)]
pub enum Command {
    /// Run the relay in the foreground, as relay.toml says
    Serve,
    #[command(flatten)]
    Operate(operate::Command),
}

pub async fn run(command: Command, workspace: &Workspace, out: Output) -> Result<()> {
    match command {
        Command::Serve => serve::run(workspace.root(), out).await,
        Command::Operate(command) => operate::run(command, &Operator::open(workspace.root())?, out).await,
    }
}
