//! `protege persona`: creating, showing, moving and deleting personas, and changing their aliases.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use super::moving;
use super::output::{Output, listed};
use crate::gateway::Gateway;
use crate::harness::tools::overview;
use crate::persona::Persona;
use crate::persona::templates::{self, Template};

#[derive(Subcommand)]
pub enum Command {
    /// Make a persona, with its key, address and files
    Create {
        name: String,
        /// A friendlier address, such as `support`; may be repeated
        #[arg(long)]
        alias: Vec<String>,
        /// assistant, research or support
        #[arg(long, default_value = "assistant", value_parser = templates::named)]
        template: &'static Template,
    },
    /// Make a persona that begins with another's personality, and shares its knowledge and tools
    Deploy {
        blueprint: String,
        name: String,
        /// A friendlier address; may be repeated
        #[arg(long)]
        alias: Vec<String>,
    },
    /// List the personas
    List,
    /// Show one persona
    Info {
        /// An id, local part or alias, or a unique prefix of an id or local part
        persona: String,
    },
    /// Remove a persona's key and files; its memory stays
    Delete { persona: String },
    /// Move a persona out of this gateway into a file, with its key, history, memories, people and waiting work
    Export {
        persona: String,
        file: PathBuf,
        #[command(flatten)]
        encryption: moving::Encryption,
        /// Confirm that it is to leave this gateway
        #[arg(long)]
        yes: bool,
    },
    /// Take in a persona that another gateway has exported
    Import {
        file: PathBuf,
        #[command(flatten)]
        decryption: moving::Decryption,
    },
    /// Change a persona's aliases
    #[command(subcommand)]
    Alias(AliasCommand),
}

#[derive(Subcommand)]
pub enum AliasCommand {
    /// Give a persona another address
    Add(AliasArguments),
    /// Take an alias away
    Remove(AliasArguments),
}

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct AliasArguments {
    #[arg(required_unless_present = "selected", conflicts_with = "selected")]
    persona: Option<String>,
    alias: String,
    /// The same as PERSONA
    #[arg(long = "persona", value_name = "PERSONA")]
    selected: Option<String>,
}

pub async fn run(command: Command, gateway: &Gateway, out: Output) -> Result<()> {
    let personas = &gateway.personas;
    let target = |arguments: &AliasArguments| {
        personas.select(arguments.persona.as_deref().or(arguments.selected.as_deref()).unwrap_or_default())
    };
    let persona = match command {
        Command::List => return list(gateway, out),
        Command::Delete { persona } => {
            let persona = personas.select(&persona)?;
            personas.delete(&persona)?;
            gateway.hub.drop_versions(persona.id()).await?;
            let memory = gateway.workspace.memory_of(persona.id());
            return out.show(&persona.profile, || {
                format!("Deleted {}. Its memory stays in {}.", persona.label(), memory.display())
            });
        }
        Command::Export { persona, file, encryption, yes } => {
            return moving::export_persona(gateway, &persona, &file, &encryption, yes, out).await;
        }
        Command::Import { file, decryption } => return moving::import_persona(gateway, &file, &decryption, out).await,
        Command::Create { name, alias, template } => personas.create(&name, &alias, template)?,
        Command::Deploy { blueprint, name, alias } => personas.deploy(&*personas.select(&blueprint)?, &name, &alias)?,
        Command::Info { persona } => return info(gateway, &*personas.select(&persona)?, out),
        Command::Alias(AliasCommand::Add(arguments)) => personas.add_alias(&*target(&arguments)?, &arguments.alias)?,
        Command::Alias(AliasCommand::Remove(arguments)) => {
            personas.remove_alias(&*target(&arguments)?, &arguments.alias)?
        }
    };
    out.show(&persona.profile, || describe(gateway, &persona))
}

fn list(gateway: &Gateway, out: Output) -> Result<()> {
    for problem in gateway.personas.problems() {
        eprintln!("warning: {problem}");
    }
    let profiles: Vec<_> = gateway.personas.all().iter().map(|persona| persona.profile.clone()).collect();
    let header = ["Persona ID", "Display Name", "Email Address", "Aliases"];
    out.table(&profiles, "No personas yet. `protege persona create NAME` makes one.", header, |profile| {
        [profile.persona_id.clone(), profile.name().into(), profile.email_address.to_string(), listed(&profile.aliases)]
    })
}

fn info(gateway: &Gateway, persona: &Persona, out: Output) -> Result<()> {
    let access = overview::access(gateway, persona);
    let mut value = persona.additions().with(&persona.profile);
    value["access"] = access.iter().cloned().collect();
    out.show(&value, || {
        let width = access.iter().map(|(tool, _)| tool.len()).max().unwrap_or(0);
        let lines: String = access.iter().map(|(tool, who)| format!("\n    {tool:width$}  {who}")).collect();
        format!("{}\n  Tools{lines}", describe(gateway, persona))
    })
}

fn describe(gateway: &Gateway, persona: &Persona) -> String {
    let aliases = if persona.aliases.is_empty() { "none".into() } else { listed(&persona.aliases) };
    let blueprint =
        persona.blueprint().map(|blueprint| format!(", a deployment of {}", blueprint.label())).unwrap_or_default();
    format!(
        "{}{blueprint}\n  Address  {}\n  Aliases  {aliases}\n  Model    {}\n  Files    {}\n  Created  {}",
        persona.label(),
        persona.profile.email_address,
        gateway.model_of(persona).describe(),
        persona.folder.display(),
        persona.profile.created_at,
    )
}
