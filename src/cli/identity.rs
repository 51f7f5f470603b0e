//! `protege identity`: managing people, their addresses and their roles.

mod edit;
mod merge;
mod privacy;
mod show;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use self::edit::Details;
use super::output::Output;
use super::report::Report;
use crate::envelope::Contact;
use crate::gateway::Gateway;
use crate::identity::{self, mirror_files, parse_contact, select};
use crate::operations::people;
use crate::store::Role;
use crate::store::identities::{CERTAIN, Identity, IdentityType};

#[derive(Subcommand)]
pub enum Command {
    /// Make someone known
    Add {
        #[arg(value_parser = people::name)]
        name: String,
        /// How far they are trusted
        #[arg(long, default_value = "unknown", ignore_case = true)]
        role: Role,
        /// What they are
        #[arg(long = "type", value_name = "TYPE", default_value = "human", ignore_case = true)]
        kind: IdentityType,
        /// `email:ADDRESS`, `telegram:USER_ID` or `discord:USER_ID`; may be repeated
        #[arg(long, value_parser = parse_contact)]
        channel: Vec<Contact>,
        #[command(flatten)]
        details: Details,
    },
    /// List the identities
    List {
        /// Only those with this role
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
        /// Only those of this type
        #[arg(long = "type", value_name = "TYPE", ignore_case = true)]
        kind: Option<IdentityType>,
        /// At most this many
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Show one identity
    Show {
        /// An id, an address or a name, or a persona
        identity: String,
    },
    /// Change names, traits, style or attributes
    Edit {
        identity: String,
        /// Its new name
        #[arg(long, value_parser = people::name)]
        name: Option<String>,
        #[command(flatten)]
        details: Details,
    },
    /// Say how far someone is trusted
    SetRole {
        identity: String,
        #[arg(ignore_case = true)]
        role: Role,
    },
    /// Bind another address to someone, confirmed
    Link {
        identity: String,
        #[arg(value_parser = parse_contact)]
        channel: Contact,
    },
    /// Take an address away from its identity
    Unlink {
        #[arg(value_parser = parse_contact)]
        channel: Contact,
    },
    /// Accept a provisional link: the address gets the role and memories of whom it claims to be
    Confirm {
        /// The address, or the identity that it has meanwhile
        claimant: String,
        /// Refuse the link, for good
        #[arg(long)]
        reject: bool,
    },
    /// Look for likely duplicates and contradicting facts, and list them
    Conflicts {
        /// Never report the conflict of this number again
        #[arg(long, value_name = "NUMBER")]
        dismiss: Option<i64>,
        /// List dismissed ones too
        #[arg(long, conflicts_with = "dismiss")]
        all: bool,
    },
    /// Move all that is SECONDARY's to PRIMARY, and delete SECONDARY
    Merge {
        primary: String,
        secondary: String,
        /// Only show what would happen
        #[arg(long)]
        dry_run: bool,
    },
    /// Print all that is held on someone, as JSON
    Export { identity: String },
    /// Erase someone from every file
    Forget {
        identity: String,
        /// It cannot be undone
        #[arg(long)]
        yes: bool,
        /// Only show what would go and what would stay
        #[arg(long, conflicts_with = "yes")]
        dry_run: bool,
    },
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    let hub = &gateway.hub;
    mirror_files(gateway).await?;
    let identity = match command {
        Command::List { role, kind, limit } => {
            return show::list(&out.rows(limit, |limit| hub.first_identities(kind, role, limit)).await?, out);
        }
        Command::Add { name, role, kind, channel, details } => {
            let describe = move |identity: &mut Identity| {
                identity.role = role;
                details.apply(identity);
            };
            people::add(gateway, kind, name, channel, describe).await?
        }
        Command::Show { identity } => select(gateway, &identity).await?,
        Command::Edit { identity, name, details } => edit::edit(gateway, &identity, name, details).await?,
        Command::SetRole { identity, role } => {
            people::set_role(gateway, &select(gateway, &identity).await?, role).await?
        }
        Command::Link { identity, channel } => link(gateway, &identity, channel).await?,
        Command::Unlink { channel } => unlink(gateway, channel).await?,
        Command::Confirm { claimant, reject } => merge::confirm(gateway, &claimant, reject).await?,
        Command::Conflicts { dismiss: Some(number), .. } => return merge::dismiss(gateway, number, out).await,
        Command::Conflicts { all, .. } => return merge::conflicts(gateway, all, out).await,
        Command::Merge { primary, secondary, dry_run } => {
            return merge::merge(gateway, &primary, &secondary, dry_run, out).await;
        }
        Command::Export { identity } => return privacy::export(gateway, &identity, out).await,
        Command::Forget { identity, yes, dry_run } => {
            return privacy::forget(gateway, &identity, yes, dry_run, out).await;
        }
    };
    out.show(&identity, || show::describe(&identity))
}

async fn link(gateway: &Gateway, selector: &str, contact: Contact) -> Result<Identity> {
    let identity = select(gateway, selector).await?;
    let id = identity.id;
    let held = identity.channels.iter().any(|binding| binding.contact == contact && binding.basis.follows_a_file());
    if held {
        return Ok(identity);
    }
    if gateway.hub.link(contact.clone(), id).await?.is_some() {
        let holder = select(gateway, contact.as_str()).await?;
        // An address that has written before has an automatically created identity, which is safe to merge.
        let is_stub = holder.role == Role::Unknown && holder.channels.len() == 1 && holder.confidence < CERTAIN;
        ensure!(
            is_stub,
            "{contact} belongs to {}; `protege identity merge {id} {}` makes them one",
            holder.label(),
            holder.id
        );
        identity::merge(gateway, &identity, &holder, false).await?;
        gateway.hub.link(contact.clone(), id).await?;
    }
    select(gateway, contact.as_str()).await
}

async fn unlink(gateway: &Gateway, contact: Contact) -> Result<Identity> {
    let holder = select(gateway, contact.as_str()).await?;
    let binding = holder.channels.iter().find(|binding| binding.contact == contact);
    let by_hand = binding.is_some_and(|binding| !binding.basis.follows_a_file());
    ensure!(by_hand, "{contact} follows protege.toml or a persona.json; change it there");
    gateway.hub.unlink(contact).await?;
    gateway.hub.identity(holder.id).await?.context("the identity is gone")
}

pub async fn check(report: &mut Report, gateway: &Gateway) {
    let config = &gateway.config;
    if config.identities.trust_names && config.senders.allow.is_empty() {
        let detail = "identities.trust_names lets anyone who knows a name take that person's role and memories";
        report.warn("identity", detail, "limit who may write with senders.allow");
    }
    for (id, _) in gateway.hub.unfinished_erasures().await.unwrap_or_default() {
        let fix = format!("unless it is still running, run `protege identity forget {id} --yes`");
        report.warn("identity", format!("the erasure of {id} has not finished"), fix);
    }
    if let Some(counts) = gateway.hub.identity_counts().await.ok().filter(|counts| counts.conflicts > 0) {
        report.warn("identity", format!("{} conflicts", counts.conflicts), "see `protege identity conflicts`");
    }
}
