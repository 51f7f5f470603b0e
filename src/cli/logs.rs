//! `protege logs`: printing and following the gateway's log.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::output::{Output, local_time};
use crate::log_file;
use crate::workspace::Workspace;

const LOOK_AGAIN: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only lines that hold this, such as a message's id
    filter: Option<String>,
    /// Go on printing new lines; with --json, one value a line
    #[arg(long, short)]
    follow: bool,
    /// Begin with this many of the latest lines
    #[arg(long, short = 'n', default_value_t = 100, alias = "tail")]
    lines: usize,
}

/// An open log file with its read position.
struct Tail {
    reader: BufReader<File>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
}

impl Tail {
    fn open(file: &Path) -> Option<Self> {
        Some(Self { reader: BufReader::new(File::open(file).ok()?), line: Vec::new() })
    }

    fn next(&mut self, filter: &str) -> Option<Value> {
        loop {
            self.reader.read_until(b'\n', &mut self.line).ok().filter(|_| self.line.ends_with(b"\n"))?;
            let line = std::mem::take(&mut self.line);
            if let (true, Ok(entry)) =
                (String::from_utf8_lossy(&line).to_lowercase().contains(filter), serde_json::from_slice(&line))
            {
                return Some(entry);
            }
        }
    }

    /// Returns false once the log has been rotated. If an erasure has shortened the file, seeks to its new end.
    fn is_current(&mut self, file: &Path) -> Result<bool> {
        let open = self.reader.get_ref().metadata()?;
        if open.len() < self.reader.stream_position()? {
            self.reader.seek(std::io::SeekFrom::End(0))?;
        }
        Ok(file.metadata().is_ok_and(|named| named.ino() == open.ino()))
    }
}

pub async fn run(Arguments { filter, follow, lines }: Arguments, workspace: &Workspace, out: Output) -> Result<()> {
    let (files, filter) = (log_file::files(workspace), filter.unwrap_or_default().trim().to_lowercase());
    let ([mut older, mut current], mut latest) = (files.each_ref().map(|file| Tail::open(file)), VecDeque::new());
    for tail in older.iter_mut().chain(&mut current) {
        while let Some(entry) = tail.next(&filter) {
            latest.push_back(entry);
            latest.drain(..latest.len().saturating_sub(lines));
        }
    }
    if !follow {
        return out.show(&latest, || {
            if latest.is_empty() { "Nothing is in the log.".into() } else { latest.iter().map(describe).collect() }
        });
    }
    loop {
        latest.drain(..).try_for_each(|entry| out.show(&entry, || describe(&entry)))?;
        tokio::time::sleep(LOOK_AGAIN).await;
        let is_current = current.as_mut().map(|tail| tail.is_current(&files[1])).transpose()?;
        latest.extend(std::iter::from_fn(|| current.as_mut()?.next(&filter)));
        if is_current != Some(true) {
            current = Tail::open(&files[1]);
        }
    }
}

fn describe(entry: &Value) -> String {
    let text = |key: &str| entry[key].as_str().unwrap_or_default();
    let own = entry
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["timestamp", "level", "message", "span"].contains(&key.as_str()));
    let fields = entry["span"].as_object().into_iter().flatten().filter(|(key, _)| *key != "name").chain(own);
    let fields: String = fields.map(|(key, value)| format!(" {key}={value}")).collect();
    format!(
        "{} {:5} {}{fields}\n",
        text("timestamp").parse().map(local_time).unwrap_or_default(),
        text("level"),
        text("message")
    )
}
