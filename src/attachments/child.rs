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

use super::{MAX_TEXT_BYTES, docx, image};

const MAX_CPU_SECONDS: u64 = 15;
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_MEMORY_BYTES: u64 = 512 * 1024 * 1024;
const TOO_COSTLY: &str = "it takes too much time or memory to read";

static CHILDREN: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
pub enum Format {
    Pdf,
    Docx,
    Jpeg,
    Png,
}

impl Format {
    fn as_str(self) -> &'static str {
        match self {
            Self::Pdf => "pdf",
            Self::Docx => "docx",
            Self::Jpeg => "jpeg",
            Self::Png => "png",
        }
    }
}

/// What `protege extract FORMAT` makes of `input`, or why it made nothing.
pub async fn run(format: Format, input: &[u8]) -> Result<Vec<u8>, &'static str> {
    let _turn = CHILDREN.acquire().await;
    match tokio::time::timeout(MAX_WAIT, converse(format, input)).await {
        Ok(Ok(output)) if output.status.success() => Ok(output.stdout),
        Ok(Ok(output)) if output.status.code().is_some() => Err("it is damaged or protected by a password"),
        Ok(Ok(_)) | Err(_) => Err(TOO_COSTLY),
        Ok(Err(error)) => {
            tracing::warn!(%error, "cannot start the process that reads attachments");
            Err("it could not be read just now")
        }
    }
}

async fn converse(format: Format, input: &[u8]) -> io::Result<std::process::Output> {
    let mut child = Command::new(own_binary()?)
        .args(["extract", format.as_str()])
        .env_clear()
        // By default the allocator reserves a gigabyte at the start, which no later limit could take back.
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        .current_dir("/")
        // Ctrl-C makes the gateway finish its work, which this process is part of.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    // A failed write means that the child has ended, and its status says why.
    let (_, output) = tokio::join!(async move { stdin.write_all(input).await }, child.wait_with_output());
    output
}

/// On Linux, this works even after an upgrade has replaced the file.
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
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let mut output = match format {
        "pdf" => pdf_text(&input)?.into_bytes(),
        "docx" => docx::text(&input)?.into_bytes(),
        "jpeg" => image::shrink_jpeg(&input)?,
        "png" => image::shrink_png(&input)?,
        _ => bail!("{format:?} is not one of pdf, docx, jpeg and png"),
    };
    output.truncate(MAX_TEXT_BYTES);
    let mut stdout = io::stdout();
    stdout.write_all(&output)?;
    Ok(stdout.flush()?)
}

pub fn limit(resource: Resource, value: u64) -> anyhow::Result<()> {
    let value = getrlimit(resource).maximum.map_or(value, |maximum| maximum.min(value));
    setrlimit(resource, Rlimit { current: Some(value), maximum: Some(value) }).context("cannot limit the process")
}

fn pdf_text(pdf: &[u8]) -> anyhow::Result<String> {
    let text = pdf_extract::extract_text_from_mem(pdf)?;
    Ok(text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
}
