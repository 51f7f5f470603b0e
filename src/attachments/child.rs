//! Parsers of rich formats can hang, panic or fill the memory, so they run in a process of their own.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;

use super::{image, ocr};
use crate::documents::{self, Unreadable};

const MAX_CPU_SECONDS: u64 = 15;
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_MEMORY_BYTES: u64 = 512 * 1024 * 1024;

static CHILDREN: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
pub enum Task {
    /// The input is the file's name on one line, followed by the file's bytes.
    Document,
    Scan,
    Jpeg,
    Png,
}

impl Task {
    fn as_str(self) -> &'static str {
        match self {
            Self::Document => "document",
            Self::Scan => "scan",
            Self::Jpeg => "jpeg",
            Self::Png => "png",
        }
    }
}

/// Runs `protege extract TASK` on `input`, and returns its output.
pub async fn run(task: Task, input: &[&[u8]]) -> Result<Vec<u8>, Unreadable> {
    let _turn = CHILDREN.acquire().await;
    match tokio::time::timeout(MAX_WAIT, converse(task, input)).await {
        Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
        Ok(Ok(output)) if output.status.code().is_some() => Err(Unreadable::Damaged),
        Ok(Ok(_)) | Err(_) => Err(Unreadable::TooCostly),
        Ok(Err(error)) => {
            tracing::warn!(%error, "cannot start the process that reads attachments");
            Err(Unreadable::NotNow)
        }
    }
}

async fn converse(task: Task, input: &[&[u8]]) -> io::Result<std::process::Output> {
    let for_tesseract = ["PATH", "TESSDATA_PREFIX"].map(|name| Some((name, std::env::var_os(name)?)));
    let mut child = Command::new(own_binary()?)
        .args(["extract", task.as_str()])
        .env_clear()
        .envs(for_tesseract.into_iter().flatten())
        // By default the allocator reserves a gigabyte at the start, which no later limit could take back.
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        .current_dir("/")
        // A separate process group keeps Ctrl-C from killing the child while the gateway finishes its work.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    // A failed write means that the child has ended, and its status says why.
    let write = async move {
        for piece in input {
            stdin.write_all(piece).await?;
        }
        io::Result::Ok(())
    };
    tokio::join!(write, child.wait_with_output()).1
}

/// Returns the path of this executable. On Linux, the path works even after an upgrade has replaced the file.
pub fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Limits this process, then turns standard input into text, or a photo into a smaller one, on standard output.
pub fn extract_in_child(format: &str) -> anyhow::Result<()> {
    limit(Resource::Core, 0)?;
    limit(Resource::Cpu, MAX_CPU_SECONDS)?;
    if cfg!(target_os = "linux") {
        limit(Resource::Data, MAX_MEMORY_BYTES)?;
    }
    confine(&if format == "scan" { ocr::files_needed() } else { Vec::new() });
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let output = match format {
        "document" => {
            let name: Vec<_> = input.drain(..memchr::memchr(b'\n', &input).map_or(0, |end| end + 1)).collect();
            let mut file = documents::named(String::from_utf8_lossy(&name).trim_end(), input);
            // The parent chose a rich format by the media type alone, which is not passed here. Assume PDF.
            if documents::Format::of(&file).is_none() {
                file.media_type = "application/pdf".into();
            }
            serde_json::to_vec(&documents::read(&file))?
        }
        "pdf" | "docx" => documents::read(&documents::named(&format!("input.{format}"), input))?.text.into_bytes(),
        "scan" => ocr::read(&input)?,
        "jpeg" => image::shrink_jpeg(&input)?,
        "png" => image::shrink_png(&input)?,
        _ => bail!("{format:?} is not one of document, pdf, docx, scan, jpeg and png"),
    };
    let mut stdout = io::stdout();
    stdout.write_all(&output)?;
    Ok(stdout.flush()?)
}

pub fn limit(resource: Resource, value: u64) -> anyhow::Result<()> {
    let value = getrlimit(resource).maximum.map_or(value, |maximum| maximum.min(value));
    setrlimit(resource, Rlimit { current: Some(value), maximum: Some(value) }).context("cannot limit the process")
}

/// Forbids network access, writing files, and reading files outside `readable`. If the system cannot enforce that,
/// attachments are still parsed, under the time and memory limits alone.
#[cfg(target_os = "linux")]
fn confine(readable: &[PathBuf]) {
    let _ = crate::sandbox::restrict_files(readable, &[]);
    let _ = crate::sandbox::restrict_calls(false);
    let _ = caps::clear(None, caps::CapSet::Permitted);
}

#[cfg(not(target_os = "linux"))]
fn confine(_: &[PathBuf]) {}
