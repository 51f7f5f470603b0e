//! The `shell` tool. The gateway starts `protege confine`, which kills the command when its standard input closes.

#[cfg(target_os = "linux")]
mod confine;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;

#[cfg(target_os = "linux")]
pub use self::confine::confine;
use super::files::Folder;
use super::{Builtin, Done, Error, Invocation, Roles};
use crate::config::Tools;

/// Paths that programs need in order to start. `/proc` is left out because it would expose the gateway's environment.
const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /usr /etc/alternatives /etc/ld.so.cache /etc/localtime /etc/passwd
    /etc/group /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/tls/certs
    /etc/pki/ca-trust /dev/urandom /dev/zero";

const NAME: &str = "shell";

pub const TOOL: Builtin = Builtin {
    grant: Roles::Nobody,
    once: true,
    outside: true,
    guarded: true,
    ..Builtin::new::<Arguments>(NAME, "Run a command in your folder, which is all that it can change.", |call| {
        Box::pin(run(call))
    })
};

#[derive(clap::Args)]
pub struct Confinement {
    #[arg(long)]
    read: Vec<PathBuf>,
    #[arg(long)]
    write: Vec<PathBuf>,
    #[arg(long)]
    network: bool,
    command: String,
}

#[cfg(not(target_os = "linux"))]
pub fn confine(_: &Confinement) -> Result<()> {
    bail!("commands can be confined only on Linux")
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A command line for sh.
    command: String,
}

async fn run(call: &Invocation<'_>) -> Result<Done, Error> {
    let Arguments { command } = call.arguments()?;
    let (tools, folder) = (&call.run.config.tools, Folder::path(call.run).map_err(Error::refused)?);
    let done = match execute(tools, call.run.workspace_root(), &folder, &command).await {
        Ok(output) => Done::text(output).private().self_made(),
        Err(error) => return Err(super::outage(call.run, NAME, &error).await),
    };
    Ok(if tools.shell.network { done.foreign() } else { done })
}

/// Runs `command` in the sandbox and returns its exit status and output. An error means that it was not run.
pub async fn execute(tools: &Tools, workspace: &Path, folder: &Path, command: &str) -> Result<String> {
    let settings = &tools.shell;
    let root = workspace.canonicalize()?;
    let scratch = postal::scratch::Scratch::within(std::env::temp_dir())?;
    let mut child = tokio::process::Command::new(crate::attachments::own_binary()?);
    child.arg("confine").args(settings.network.then_some("--network"));
    let readable = SYSTEM.split_whitespace().map(Path::new).chain(settings.read.iter().map(PathBuf::as_path));
    for path in readable.filter_map(|path| root.join(path).canonicalize().ok()) {
        ensure!(!root.starts_with(&path), "the workspace is inside {}, which commands may read", path.display());
        child.arg("--read").arg(path);
    }
    for path in [folder, scratch.path(), Path::new("/dev/null")] {
        child.arg("--write").arg(path);
    }
    child.arg("--").arg(command).current_dir(folder).env_clear().env("HOME", folder).env("TMPDIR", scratch.path());
    child.envs([("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C.UTF-8")]);
    let mut child = child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let _lifeline = child.stdin.take();

    let mut stdout = child.stdout.take().context("no pipe")?;
    let mut output = Vec::new();
    (&mut stdout).take(tools.result_tokens as u64 * 8).read_to_end(&mut output).await?;
    tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await?;
    let ending = io::read_to_string(child.wait_with_output().await?.stderr.as_slice())?;
    match ending.trim().strip_prefix("error: ") {
        Some(refusal) => bail!("{refusal}"),
        None => Ok(format!("[{}]\n{}", ending.trim(), String::from_utf8_lossy(&output))),
    }
}
