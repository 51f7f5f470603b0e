//! A systemd unit for this workspace.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::output::Output;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Arguments {
    /// For the whole machine, to run as this user. Without it, the unit is your own
    #[arg(long, global = true, value_name = "USER")]
    system: Option<String>,
    /// The unit's name, if there are several workspaces
    #[arg(long, global = true, default_value = "protege")]
    name: String,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Write the unit where systemd looks for it
    Install,
    /// Remove it
    Uninstall,
}

pub fn run(Arguments { system, name, command }: Arguments, workspace: &Workspace, out: Output) -> Result<()> {
    let is_word = |word: &String| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    ensure!(
        is_word(&name) && system.iter().all(is_word),
        "a name or user has only letters, digits, dots, hyphens and underscores"
    );
    let unit = unit(&std::env::current_exe()?, workspace.root(), system.as_deref())?;
    let Some(command) = command else { return out.show(&json!({"unit": unit}), || unit.clone()) };
    let (folder, systemctl) = if system.is_some() {
        (PathBuf::from("/etc/systemd/system"), "systemctl")
    } else {
        (own_units()?, "systemctl --user")
    };
    let file = folder.join(format!("{name}.service"));
    let is_ours =
        |text: String| quoted(workspace.root()).is_ok_and(|root| text.contains(&format!("--workspace {root}")));
    ensure!(
        postal::files::read_text(&file).map_or(true, is_ours),
        "{} is for something else; choose another --name",
        file.display()
    );
    let next = match command {
        Command::Install => {
            postal::files::write_atomic(&file, unit.as_bytes()).with_context(|| file.display().to_string())?;
            let linger = if system.is_some() {
                ""
            } else {
                "\n  loginctl enable-linger    # so that it runs while you are logged out"
            };
            format!(
                "Wrote {}. Now:\n  {systemctl} daemon-reload\n  {systemctl} enable --now {name}{linger}",
                file.display()
            )
        }
        Command::Uninstall => {
            std::fs::remove_file(&file).with_context(|| file.display().to_string())?;
            format!("Removed {}. Now:\n  {systemctl} stop {name}\n  {systemctl} daemon-reload", file.display())
        }
    };
    out.show(&json!({"file": file}), || next)
}

fn own_units() -> Result<PathBuf> {
    let config = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Ok(config
        .or_else(|| Some(std::env::home_dir()?.join(".config")))
        .context("there is no home folder")?
        .join("systemd/user"))
}

fn unit(program: &Path, root: &Path, user: Option<&str>) -> Result<String> {
    let (own, target) = match user {
        Some(user) => (
            format!("User={user}\nAmbientCapabilities=CAP_NET_BIND_SERVICE\nProtectSystem=full\nPrivateTmp=true\n"),
            "multi-user",
        ),
        None => (String::new(), "default"),
    };
    Ok(format!(
        "[Unit]\nDescription=Protege gateway\nWants=network-online.target\nAfter=network-online.target\n\n\
         [Service]\nExecStart={} --workspace {} serve\nRestart=on-failure\nRestartSec=2\nTimeoutStopSec=30\n\
         KillMode=mixed\nNoNewPrivileges=true\nUMask=0077\n{own}\n[Install]\nWantedBy={target}.target\n",
        quoted(program)?,
        quoted(root)?,
    ))
}

/// Quotes a path as one argument of `ExecStart`, escaping systemd's `%` specifiers and `$` variables.
fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).context("a unit cannot name that path")?;
    Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")))
}
