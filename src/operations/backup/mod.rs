//! A workspace as one gzipped tar file. It begins with a mark, and ends with the SHA-256 of every other file.

mod restore;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use indicatif::ProgressBar;
use serde::Serialize;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

pub use self::restore::restore;
use crate::gateway::Gateway;
use crate::store::{self, snapshot};

const MARK: &str = "PROTEGE-BACKUP";
const FORMAT: &str = "1";
const MANIFEST: &str = "SHA256.json";
const PARTS: [&str; 6] = ["protege.toml", ".secrets", "personas", "memory", "maildir", "certs"];

type Manifest = BTreeMap<String, String>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    pub files: usize,
    pub bytes: u64,
    /// Links and other things that are no files.
    pub left_out: Vec<PathBuf>,
}

struct Writer {
    tar: tar::Builder<GzEncoder<BufWriter<File>>>,
    manifest: Manifest,
    tally: Tally,
}

pub async fn back_up(gateway: &Gateway, to: &Path, progress: &ProgressBar) -> Result<Tally> {
    let is_backup =
        || Ok::<_, anyhow::Error>(open(to)?.entries()?.next().context("it is empty")??.path()? == Path::new(MARK));
    ensure!(
        !to.exists() || is_backup().unwrap_or(false),
        "{} exists, and is no backup; it is left as it is",
        to.display()
    );
    let to = std::path::absolute(to)?;
    let (root, folder) = (gateway.workspace.root(), to.parent().context("give a file's name")?);
    ensure!(
        !PARTS.iter().any(|part| to.starts_with(root.join(part))),
        "a backup cannot be put among the files that it holds"
    );
    let scratch =
        postal::scratch::Scratch::within(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    let [archive, hub, copy] = ["archive", snapshot::HUB_FILE, "copy"].map(|name| scratch.path().join(name));
    postal::files::write_secret(&archive, b"")?;
    let file = BufWriter::new(File::options().write(true).open(&archive)?);
    let tar = tar::Builder::new(GzEncoder::new(file, flate2::Compression::fast()));
    let mut writer = Writer { tar, manifest: Manifest::new(), tally: Tally::default() };
    writer.add_text(MARK, FORMAT)?;

    // A message's time is taken a moment before its commit.
    let since = store::now() - 60_000;
    gateway.hub.snapshot(&hub).await?;
    writer.add(&format!("memory/{}", snapshot::HUB_FILE), &hub)?;
    let (personas, files) = (gateway.histories.personas(), plain_files(root, &mut writer.tally)?);
    progress.set_length((personas.len() + files.len()) as u64);
    for persona in progress.wrap_iter(personas.iter()) {
        gateway.histories.of(persona).await?.snapshot(&copy, &hub, since).await?;
        writer.add(&format!("memory/{persona}/{}", snapshot::HISTORY_FILE), &copy)?;
        fs::remove_file(&copy)?;
    }
    for name in progress.wrap_iter(files.iter()) {
        // By way of a copy, which holds still.
        match fs::copy(root.join(name), &copy) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            copied => copied.with_context(|| name.clone())?,
        };
        writer.add(name, &copy)?;
        fs::remove_file(&copy)?;
    }
    writer.add_text(MANIFEST, &serde_json::to_string_pretty(&writer.manifest)?)?;
    writer.tar.into_inner()?.finish()?.into_inner()?.sync_all()?;
    fs::rename(archive, &to)?;
    File::open(folder)?.sync_all()?;
    Ok(writer.tally)
}

/// All but the databases, and what belongs to a running process.
fn plain_files(root: &Path, tally: &mut Tally) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for part in PARTS.iter().filter(|part| root.join(part).exists()) {
        // A link in memory/ may be a model's, and point anywhere.
        let walk = WalkDir::new(root.join(part)).follow_links(*part != "memory").sort_by_file_name();
        for entry in walk {
            let entry = match entry {
                Err(error) if error.io_error().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) => {
                    tally.left_out.extend(error.path().map(Into::into));
                    continue;
                }
                entry => entry?,
            };
            let (name, is_database) = (
                entry.path().strip_prefix(root)?,
                entry.file_name().to_string_lossy().starts_with(snapshot::HISTORY_FILE),
            );
            match name.to_str() {
                _ if entry.file_type().is_dir() => {}
                _ if *part == "memory" && (entry.depth() == 1 || entry.depth() == 2 && is_database) => {}
                Some(name) if entry.file_type().is_file() || entry.depth() == 0 => names.push(name.into()),
                _ => tally.left_out.push(entry.into_path()),
            }
        }
    }
    Ok(names)
}

impl Writer {
    fn add(&mut self, name: &str, file: &Path) -> Result<()> {
        self.manifest.insert(name.into(), digest(File::open(file)?)?);
        self.tally.files += 1;
        self.tally.bytes += file.metadata()?.len();
        Ok(self.tar.append_path_with_name(file, name)?)
    }

    fn add_text(&mut self, name: &str, text: &str) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        self.tar.append_data(&mut header, name, text.as_bytes())
    }
}

fn open(archive: &Path) -> Result<tar::Archive<GzDecoder<File>>> {
    Ok(tar::Archive::new(GzDecoder::new(File::open(archive).with_context(|| archive.display().to_string())?)))
}

fn digest(mut content: impl Read) -> io::Result<String> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    while let length @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..length]);
    }
    Ok(data_encoding::HEXLOWER.encode(&hash.finalize()))
}
