//! `backup`, `restore` and `import`, and `persona export` and `persona import`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::output::{Output, listed, progress};
use crate::counting::counted;
use crate::gateway::Gateway;
use crate::operations::backup::{self, Tally};
use crate::operations::import::{self, Imported};
use crate::operations::transfer::{self, Moved, RoleToConfirm};
use crate::server::Instance;
use crate::workspace::Workspace;

/// The exit status that a shell reports for Ctrl-C.
const INTERRUPTED: i32 = 130;

#[derive(clap::Args)]
pub struct Encryption {
    /// Encrypt it with `age` to this public key; may be repeated. By default, to those of `backup.encrypt_to`
    #[arg(long, value_name = "KEY")]
    encrypt_to: Vec<String>,
}

impl Encryption {
    fn recipients<'a>(&'a self, gateway: &'a Gateway) -> &'a [String] {
        if self.encrypt_to.is_empty() { &gateway.additions().backup.encrypt_to } else { &self.encrypt_to }
    }

    fn describe(&self, gateway: &Gateway) -> &'static str {
        if self.recipients(gateway).is_empty() { "unencrypted" } else { "encrypted with age" }
    }
}

#[derive(clap::Args)]
pub struct Decryption {
    /// The file with the secret key, if it is encrypted
    #[arg(long, value_name = "FILE")]
    identity: Option<PathBuf>,
}

/// On a stop signal, removes the scratch folders, which hold copies of mail, and exits. A separate thread waits for the
/// signal, because the command's work blocks its own.
pub fn tidy_up_if_interrupted() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let interrupted = {
        let _inside = runtime.enter();
        super::process::stop_requested()?
    };
    std::thread::spawn(move || {
        runtime.block_on(interrupted);
        postal::scratch::remove_all();
        std::process::exit(INTERRUPTED);
    });
    Ok(())
}

pub async fn back_up(file: &Path, encryption: &Encryption, workspace: &Workspace, out: Output) -> Result<()> {
    ensure!(
        workspace.personas().exists() || workspace.memory().exists(),
        "{} is no workspace",
        workspace.root().display()
    );
    tidy_up_if_interrupted()?;
    let gateway = Gateway::open(workspace.clone())?;
    let tally = backup::back_up_for(&gateway, file, encryption.recipients(&gateway), &progress("Backing up")).await?;
    out.show(&tally, || {
        let left_out: String =
            tally.left_out.iter().map(|path| format!("\nLeft out, being no file: {}", path.display())).collect();
        let how = encryption.describe(&gateway);
        format!("Wrote {} to {}. It holds keys, secrets and mail, {how}.{left_out}", size(&tally), file.display())
    })
}

pub async fn restore(file: &Path, decryption: &Decryption, workspace: &Workspace, out: Output) -> Result<()> {
    tidy_up_if_interrupted()?;
    let tally = backup::restore_with(workspace, file, decryption.identity.as_deref(), &progress("Restoring")).await?;
    out.show(&tally, || {
        let has_replica = workspace.clone().read_additions().is_ok_and(|it| it.additions().standby.replica.is_some());
        let next = match workspace.take_over_file().exists() {
            _ if has_replica => {
                "Its replica is probably newer, and `protege standby restore` reads that. To overwrite the replica \
                 with this backup instead, run `protege standby take-over` and then `protege serve`"
            }
            true => "When you run `protege serve`, it takes over at the relay and shuts the earlier gateway out",
            false => "Stop any other gateway that has these keys, then run `protege serve`",
        };
        format!("Restored {}. {next}.", size(&tally))
    })
}

fn size(Tally { files, bytes, .. }: &Tally) -> String {
    format!("{files} files ({})", HumanBytes(*bytes))
}

pub async fn import(folder: &Path, workspace: &Workspace, out: Output) -> Result<()> {
    tidy_up_if_interrupted()?;
    let imported = import::import(workspace, folder, &progress("Importing")).await?;
    let Imported { personas, messages, settings, not_carried, personas_left } = &imported;
    out.show(&imported, || {
        let mut lines = vec![format!("Imported {} personas and {messages} messages.", personas.len())];
        lines.extend((!settings.is_empty()).then(|| format!("Set {}.", listed(settings))));
        lines.extend(not_carried.iter().map(|what| format!("Not carried: {what}")));
        lines.push(match Instance::running(workspace) {
            Some(_) => "Run `protege gateway restart` to apply the settings.".into(),
            None => "Stop the old gateway, then run `protege doctor` and `protege serve`.".into(),
        });
        lines.join("\n")
    })?;
    ensure!(*personas_left == 0, "{personas_left} personas could not be imported");
    Ok(())
}

pub async fn export_persona(
    gateway: &Gateway,
    selector: &str,
    file: &Path,
    encryption: &Encryption,
    yes: bool,
    out: Output,
) -> Result<()> {
    let persona = gateway.personas.select(selector)?;
    ensure!(yes, "this moves {} into the file and removes it from this gateway; add --yes", persona.label());
    tidy_up_if_interrupted()?;
    let moved = transfer::export(gateway, &persona, file, encryption.recipients(gateway)).await?;
    out.show(&moved, || {
        let starter = match gateway.personas.all().is_empty() && !gateway.config.model.is_none() {
            true => "\nNo persona is left here, so starting this gateway would make a starter persona.",
            false => "",
        };
        format!(
            "Exported {}\nIt has left this gateway, and {} holds its key and mail, {}. \
             Run `protege persona import` with that at the other gateway.{starter}",
            describe(&moved),
            file.display(),
            encryption.describe(gateway)
        )
    })
}

pub async fn import_persona(gateway: &Gateway, file: &Path, decryption: &Decryption, out: Output) -> Result<()> {
    tidy_up_if_interrupted()?;
    let moved = transfer::import(gateway, file, decryption.identity.as_deref()).await?;
    out.show(&moved, || {
        let advice = |RoleToConfirm { contact, role }: &RoleToConfirm| {
            format!("\n{contact} was {role} there; `protege identity set-role {contact} {role}` confirms that here.")
        };
        let roles: String = moved.roles_to_confirm.iter().map(advice).collect();
        format!("Imported {}{roles}\nRun `protege doctor`, and then `protege serve`.", describe(&moved))
    })
}

fn describe(Moved { name, messages, waiting, memories, people, not_carried, .. }: &Moved) -> String {
    let not_carried: String = not_carried.iter().map(|what| format!("\nNot carried: {what}")).collect();
    format!(
        "{name}, with {}, {}, {} and {} of waiting work.{not_carried}",
        counted(*messages, "message", "messages"),
        counted(*memories, "memory", "memories"),
        counted(*people, "person", "people"),
        counted(*waiting, "piece", "pieces")
    )
}
