//! `protege errand`.

use anyhow::Result;
use clap::Subcommand;

use super::output::{Output, local_time};
use crate::gateway::Gateway;
use crate::operations::errands;
use crate::team;

#[derive(Subcommand)]
pub enum Command {
    /// List those that have not ended, newest first
    List {
        /// Also those that have
        #[arg(long)]
        all: bool,
    },
    /// End one now. Its outsiders are not told, and its invitations stand
    Cancel { id: String },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    let owner = team::owner(gateway);
    match command {
        Command::List { all } => {
            let headings = ["Id", "Stands", "For", "With", "Until", "Brief"];
            out.table(&errands::list(gateway, &owner, all).await?, "There are no errands.", headings, |it| {
                let (standing, until) = (it.standing().into(), local_time(it.ends_at));
                [it.id.clone(), standing, it.principal.clone(), it.outsiders.join(", "), until, it.brief.clone()]
            })
        }
        Command::Cancel { id } => {
            let errand = errands::cancel(gateway, &owner, &id).await?;
            out.show(&errand, || {
                format!("The errand with {} is cancelled. They are not told.", errand.outsiders.join(", "))
            })
        }
    }
}
