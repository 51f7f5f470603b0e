//! `protege member` and `protege audit`.

use anyhow::Result;
use clap::Subcommand;

use super::output::{Output, local_time};
use crate::gateway::Gateway;
use crate::operations::members::{self, NewMember};
use crate::store::TeamRole;
use crate::team;

#[derive(Subcommand)]
pub enum Command {
    /// Add somebody to the team, or change their role and personas
    Add {
        name: String,
        #[arg(long, value_name = "ADDRESS")]
        email: String,
        #[arg(long, default_value = "agent", ignore_case = true)]
        role: TeamRole,
        /// Only this persona's threads; it can be given several times
        #[arg(long = "persona", value_delimiter = ',')]
        personas: Vec<String>,
    },
    /// List the team, the owner first
    List,
    /// End their sessions and tickets, and give their threads back to the team
    Remove {
        /// An address or a name
        member: String,
    },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    match command {
        Command::Add { name, email, role, personas } => {
            let member =
                members::add(gateway, &team::owner(gateway), NewMember { name, email, role, personas }).await?;
            let (address, role) = (&member.address, members::described(gateway, &member));
            out.show(&member, || {
                format!("{address} is {role}. They can ask the console for a link, or `protege console --as {address}` prints one.")
            })
        }
        Command::List => out.table(&team::all(gateway).await?, "", ["Name", "Address", "Is"], |member| {
            [member.name.clone(), member.address.clone(), members::described(gateway, member)]
        }),
        Command::Remove { member } => {
            let member = members::remove(gateway, &team::owner(gateway), &member).await?;
            let is_colleague = |persona: &&std::sync::Arc<crate::persona::Persona>| {
                persona.profile.hand_off.values().any(|address| address.as_str().eq_ignore_ascii_case(&member.address))
            };
            for persona in gateway.personas.all().iter().filter(is_colleague) {
                eprintln!(
                    "warning: {} can still hand new threads to them; take them out of its handOff",
                    persona.label()
                );
            }
            out.show(&member, || format!("{} is no longer a member, and is logged out.", member.address))
        }
    }
}

pub async fn audit(gateway: &Gateway, limit: Option<u32>, out: Output) -> Result<()> {
    let entries = out.rows(limit, async |limit| gateway.hub.audit(None, None, limit).await).await?;
    out.table(&entries, "Nobody has done anything yet.", ["When", "Who", "What", "Thread"], |entry| {
        [local_time(entry.at), entry.actor.clone(), entry.action.clone(), entry.thread.clone().unwrap_or_default()]
    })
}

/// Returns the audit log text for a command that changes something and does not log that itself. Arguments are left
/// out, since they can name a customer.
pub fn logged_as(matches: &clap::ArgMatches) -> Option<String> {
    const GROUPS: [&str; 7] = ["persona", "identity", "memory", "knowledge", "queue", "token", "channel"];
    const ONLY_READ: [&str; 7] = ["list", "show", "info", "search", "proposals", "conflicts", "graph"];
    let levels = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    let is_dry_run = levels.clone().any(|(_, it)| matches!(it.try_get_one::<bool>("dry_run"), Ok(Some(true))));
    let words: Vec<_> = levels.map(|(name, _)| name).collect();
    let changes = words.len() > 1 && GROUPS.contains(words.first()?) && !ONLY_READ.contains(words.last()?);
    (changes && !is_dry_run).then(|| format!("ran `protege {}`", words.join(" ")))
}
