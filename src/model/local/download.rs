//! Downloads a model's files. Each gets its final name only once it is complete and its checksum matches.

use std::fs::TryLockError;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::StatusCode;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::catalog::File;

const PATIENCE: Duration = Duration::from_secs(60);

/// A lock on a model's folder, which keeps other processes from writing there until it is dropped.
pub struct Download {
    folder: PathBuf,
    url: String,
    _lock: std::fs::File,
}

impl Download {
    pub async fn begin(folder: &Path, url: String) -> Result<Self> {
        let lock = std::fs::create_dir_all(folder).and_then(|()| std::fs::File::create(folder.join("lock")));
        let lock = lock.with_context(|| format!("cannot write {}; set HF_HOME to another folder", folder.display()))?;
        // Poll for the lock, because a blocking wait could not be interrupted at shutdown.
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder: folder.into(), url, _lock: lock }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(200)).await,
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the model's folder"),
            }
        }
    }

    pub async fn fetch(&self, files: &[&File]) -> Result<()> {
        for file in files.iter().filter(|file| !self.folder.join(file.name).exists()) {
            let (url, part) = (format!("{}/{}", self.url, file.name), self.folder.join(format!("{}.part", file.name)));
            let hint = || format!("cannot download {}; check the network, or set HF_ENDPOINT to a mirror", file.name);
            resume(&url, &part, file).await.with_context(hint)?;
            let written = part.clone();
            if tokio::task::spawn_blocking(move || sha256(&written)).await?? != file.sha256 {
                tokio::fs::remove_file(&part).await?;
                bail!("the downloaded {} does not have its pinned SHA-256, so it was discarded", file.name);
            }
            tokio::fs::rename(&part, self.folder.join(file.name)).await?;
        }
        Ok(())
    }
}

/// Continues where an interrupted download stopped.
async fn resume(url: &str, part: &Path, file: &File) -> Result<()> {
    let mut out = tokio::fs::File::options().create(true).append(true).open(part).await?;
    let mut have = out.metadata().await?.len();
    if have >= file.bytes {
        return Ok(out.sync_all().await?);
    }
    let client = reqwest::Client::builder().connect_timeout(PATIENCE).read_timeout(PATIENCE).no_gzip().build()?;
    let mut request = client.get(url);
    if have > 0 {
        request = request.header(reqwest::header::RANGE, format!("bytes={have}-"));
    }
    let mut response = request.send().await?.error_for_status()?;
    if response.status() != StatusCode::PARTIAL_CONTENT {
        out.set_len(0).await?;
        have = 0;
    }
    let style = ProgressStyle::with_template("{msg:18} {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(file.bytes).with_style(style).with_message(file.name).with_position(have);
    while bar.position() < file.bytes {
        let chunk = response.chunk().await?.context("the file ended early")?;
        out.write_all(&chunk).await?;
        // Without a flush, a write could still be in progress when an error releases the lock.
        out.flush().await?;
        bar.inc(chunk.len() as u64);
    }
    Ok(out.sync_all().await?)
}

fn sha256(path: &Path) -> std::io::Result<String> {
    let (mut reader, mut hash) = (BufReader::with_capacity(1 << 20, std::fs::File::open(path)?), Sha256::new());
    while !reader.fill_buf()?.is_empty() {
        hash.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(data_encoding::HEXLOWER.encode(&hash.finalize()))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::http::HeaderMap;

    use super::*;

    /// The text `abc`.
    const ABC: File =
        File { name: "abc", bytes: 3, sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" };

    /// Serves the answers in turn, and notes the range that each request asked for.
    async fn hub(answers: Vec<(StatusCode, &'static str)>) -> (String, Arc<Mutex<Vec<String>>>) {
        let ranges = Arc::new(Mutex::new(Vec::new()));
        let seen = ranges.clone();
        let app = axum::Router::new().fallback(move |headers: HeaderMap| async move {
            let mut seen = seen.lock().unwrap();
            seen.push(headers.get("range").map_or("", |range| range.to_str().unwrap()).to_owned());
            answers[seen.len() - 1]
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        (url, ranges)
    }

    async fn fetch(folder: &Path, url: &str) -> Result<String> {
        Download::begin(folder, url.into()).await?.fetch(&[&ABC]).await?;
        Ok(std::fs::read_to_string(folder.join("abc"))?)
    }

    #[tokio::test]
    async fn a_broken_download_resumes_or_starts_over_as_the_server_allows() {
        for rest in [(StatusCode::PARTIAL_CONTENT, "bc"), (StatusCode::OK, "abc")] {
            let (folder, (url, ranges)) = (tempfile::tempdir().unwrap(), hub(vec![(StatusCode::OK, "a"), rest]).await);
            assert!(fetch(folder.path(), &url).await.unwrap_err().to_string().contains("HF_ENDPOINT"));
            assert_eq!(fetch(folder.path(), &url).await.unwrap(), "abc");
            assert_eq!(*ranges.lock().unwrap(), ["", "bytes=1-"]);
        }
    }

    #[tokio::test]
    async fn other_bytes_are_discarded_and_two_at_once_download_once() {
        let folder = tempfile::tempdir().unwrap();
        let (url, ranges) = hub(vec![(StatusCode::OK, "abd"), (StatusCode::OK, "abc")]).await;
        assert!(fetch(folder.path(), &url).await.unwrap_err().to_string().contains("SHA-256"));
        let (one, other) = tokio::join!(fetch(folder.path(), &url), fetch(folder.path(), &url));
        assert_eq!([one.unwrap(), other.unwrap()], ["abc", "abc"]);
        assert_eq!(*ranges.lock().unwrap(), ["", ""]);
    }
}
