//! The supervisor process of a shell command. It stays outside the sandbox so that it can kill everything inside.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Signal, kill_current_process_group, setsid};

use super::Confinement;
use crate::attachments::limit;
use crate::sandbox::{restrict_calls, restrict_files};

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_MEMORY_BYTES: u64 = 2 << 30;

/// Runs the command in a sandbox. Its output goes to standard output, and its exit status to standard error.
pub fn confine(confinement: &Confinement) -> Result<()> {
    setsid().context("cannot start a process group")?;
    limit(Resource::Core, 0)?;
    limit(Resource::Fsize, MAX_FILE_BYTES)?;
    limit(Resource::Data, MAX_MEMORY_BYTES)?;
    // The restrictions apply only to the calling thread and its children, so a separate thread takes them on.
    let started = std::thread::scope(|scope| scope.spawn(|| start(confinement)).join());
    let mut command = started.map_err(|_| anyhow!("cannot confine the command"))??;
    std::thread::spawn(|| {
        // Standard input closes at the time limit, and when the gateway dies.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        kill_current_process_group(Signal::KILL)
    });
    let _ = command.wait().and_then(|status| writeln!(io::stderr(), "{status}"));
    Ok(kill_current_process_group(Signal::KILL)?)
}

fn start(confinement: &Confinement) -> Result<Child> {
    restrict_files(&confinement.read, &confinement.write)
        .context("commands cannot be confined here: Landlock of Linux 6.2 or later is needed")?;
    restrict_calls(confinement.network).context("commands cannot be confined here: seccomp is needed")?;
    // Landlock has set `no_new_privs`, so not even root can regain the capabilities.
    caps::clear(None, caps::CapSet::Permitted)?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "--", &confinement.command]).stdin(Stdio::null()).stderr(io::stdout());
    shell.spawn().context("cannot start /bin/sh")
}
