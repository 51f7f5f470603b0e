//! `backup`, `restore` and `import`.

use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::output::{Output, listed, progress};
use crate::gateway::Gateway;
use crate::operations::backup::{self, Tally};
use crate::operations::import::{self, Imported};
use crate::server::Instance;
use crate::workspace::Workspace;

/// What a shell reports for Ctrl-C.
const INTERRUPTED: i32 = 130;

/// The work blocks its own thread, so another waits for the signal and removes the copies of mail that it has made.
fn tidy_up_if_interrupted() -> Result<()> {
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

pub async fn back_up(file: &Path, workspace: &Workspace, out: Output) -> Result<()> {
    ensure!(
        workspace.personas().exists() || workspace.memory().exists(),
        "{} is no workspace",
        workspace.root().display()
    );
    tidy_up_if_interrupted()?;
    let tally = backup::back_up(&*Gateway::open(workspace.clone())?, file, &progress("Backing up")).await?;
    out.show(&tally, || {
        let left_out: String =
            tally.left_out.iter().map(|path| format!("\nLeft out, being no file: {}", path.display())).collect();
        format!("Wrote {} to {}. It holds keys, secrets and mail, unencrypted.{left_out}", size(&tally), file.display())
    })
}

pub async fn restore(file: &Path, workspace: &Workspace, out: Output) -> Result<()> {
    tidy_up_if_interrupted()?;
    let tally = backup::restore(workspace, file, &progress("Restoring")).await?;
    out.show(&tally, || {
        format!("Restored {}. Stop any other gateway that has these keys, then run `protege serve`.", size(&tally))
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
