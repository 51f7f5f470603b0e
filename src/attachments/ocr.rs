//! Reads scans with `tesseract`. It runs inside the child process, so the child's limits apply to it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Each language slows OCR down. If more than this many are installed, only English is used.
const MAX_LANGUAGES: usize = 4;
/// The paths that `tesseract` needs to read. Relative paths are under its installation prefix.
const NEEDED: &str = "bin lib lib64 share /lib /lib64 /usr/lib /usr/share /etc/ld.so.cache /etc/alternatives";

fn program() -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).find_map(|folder| folder.join("tesseract").canonicalize().ok())
}

pub fn is_installed() -> bool {
    program().is_some()
}

pub fn files_needed() -> Vec<PathBuf> {
    let Some(program) = program() else { return Vec::new() };
    let prefix = program.ancestors().nth(2).unwrap_or(Path::new("/"));
    let languages = std::env::var_os("TESSDATA_PREFIX").map(PathBuf::from);
    NEEDED.split(' ').map(|path| prefix.join(path)).chain(languages).chain([program.clone()]).collect()
}

pub fn read(image: &[u8]) -> Result<Vec<u8>> {
    let start = |arguments: &[&str]| {
        let mut command = Command::new(program().context("tesseract is not installed")?);
        anyhow::Ok(
            command
                .args(arguments)
                .env("OMP_THREAD_LIMIT", "1")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?,
        )
    };
    let listed = String::from_utf8(start(&["--list-langs"])?.wait_with_output()?.stdout)?;
    let installed: Vec<_> = listed.lines().skip(1).filter(|language| *language != "osd").collect();
    let languages = if installed.len() <= MAX_LANGUAGES { installed.join("+") } else { "eng".into() };
    // Segmentation mode 4 treats the page as one column, which keeps the cells of a table row on one line.
    let mut child = start(&["stdin", "stdout", "--psm", "4", "-l", &languages])?;
    child.stdin.take().context("no pipe")?.write_all(image)?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "tesseract failed");
    Ok(output.stdout)
}
