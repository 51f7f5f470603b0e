//! Runs a hook command. The event is passed only on standard input, and no shell is involved.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use postal::retry::Failure;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use crate::store::HookCall;

/// How many bytes from the end of standard error are reported when the command fails.
const COMPLAINT_BYTES: u64 = 500;

pub struct Program {
    path: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
}

/// Kills the program's whole process group if dropped while the program is still running.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Program {
    /// A bare name is looked up in `PATH`, and a path is relative to `folder`.
    pub fn new(program: &str, arguments: &[String], folder: &Path) -> Result<Self> {
        let mut path = PathBuf::from(program);
        if program.contains('/') {
            path = folder.join(path);
            access(&path, Access::EXEC_OK).with_context(|| format!("cannot run {}", path.display()))?;
        }
        Ok(Self { path, arguments: arguments.into(), folder: folder.into() })
    }

    pub async fn run(&self, call: &HookCall) -> Result<(), Failure> {
        let cannot_run = |error| Failure::temporary(format!("cannot run {}: {error}", self.path.display()));
        self.complaint(call).await.map_err(cannot_run)?.map_or(Ok(()), |complaint| Err(Failure::temporary(complaint)))
    }

    /// Runs the program, and returns its exit status and error output if it fails. Files are used instead of pipes
    /// because the program need not read its input, and may leave a child that keeps its output open.
    async fn complaint(&self, call: &HookCall) -> io::Result<Option<String>> {
        let (mut input, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        writeln!(input, "{}", call.payload)?;
        input.rewind()?;
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).current_dir(&self.folder).env("PROTEGE_EVENT_ID", &call.id).process_group(0);
        let mut group = Group(command.stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?).spawn()?);
        let status = group.0.wait().await?;
        if status.success() {
            return Ok(None);
        }
        let mut said = Vec::new();
        errors.seek(SeekFrom::Start(errors.metadata()?.len().saturating_sub(COMPLAINT_BYTES)))?;
        errors.take(COMPLAINT_BYTES).read_to_end(&mut said)?;
        Ok(Some(format!("{status} {}", String::from_utf8_lossy(&said)).trim().into()))
    }
}
