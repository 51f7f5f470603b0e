//! The gateway's log on disk, one JSON object a line, for `protege logs`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::workspace::Workspace;

/// The log is rotated past this size. One older file is kept.
const MAX_BYTES: u64 = 10 << 20;

/// Returns the paths of the two log files, the older first.
pub fn files(workspace: &Workspace) -> [PathBuf; 2] {
    ["gateway.log.1", "gateway.log"].map(|name| workspace.memory().join(name))
}

pub struct LogFile {
    files: [PathBuf; 2],
    /// The open log file and its size.
    open: Option<(File, u64)>,
}

impl LogFile {
    pub fn of(workspace: &Workspace) -> Self {
        Self { files: files(workspace), open: None }
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let [older, current] = &self.files;
        if self.open.take_if(|(_, size)| *size > MAX_BYTES).is_some() {
            fs::rename(current, older)?;
        }
        if self.open.is_none() {
            let file = File::options().create(true).append(true).mode(0o600).open(current)?;
            let size = file.metadata()?.len();
            self.open = Some((file, size));
        }
        self.open.iter_mut().try_for_each(|(file, size)| file.write_all(line).map(|()| *size += line.len() as u64))
    }
}

/// Write errors are ignored. A full disk loses lines here, but they still go to standard error.
impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.append(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Removes the unwanted lines from the logs. The files are rewritten in place, since a gateway may have them open.
pub fn remove_lines(workspace: &Workspace, is_unwanted: impl Fn(&[u8]) -> bool) -> io::Result<()> {
    for file in files(workspace) {
        if let Some(log) = fs::read(&file).ok().filter(|log| is_unwanted(log)) {
            fs::write(
                file,
                log.split_inclusive(|byte| *byte == b'\n')
                    .filter(|line| !is_unwanted(line))
                    .collect::<Vec<_>>()
                    .concat(),
            )?;
        }
    }
    Ok(())
}
