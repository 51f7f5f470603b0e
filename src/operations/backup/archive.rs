//! A workspace's files as a gzipped tar archive. The first entry names the format, and the last lists SHA-256 sums.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use indicatif::ProgressBar;
use postal::files::create_private_dir;
use postal::scratch::Scratch;
use sha2::{Digest, Sha256};

use super::{Tally, age};
use crate::store::snapshot::{self, HISTORY_FILE, HUB_FILE};
use crate::workspace::Workspace;
use crate::workspace::contents::{PARTS, is_within_workspace};

const FORMAT: &str = "1";
const MANIFEST: &str = "SHA256.json";

pub(crate) type Manifest = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    mark: &'static str,
    noun: &'static str,
}

pub(crate) const BACKUP: Kind = Kind { mark: "PROTEGE-BACKUP", noun: "backup" };
pub(crate) const PERSONA: Kind = Kind { mark: "PROTEGE-PERSONA", noun: "exported persona" };

impl Kind {
    pub fn is_at(self, file: &Path) -> bool {
        let first = || Some(open(file).ok()?.entries().ok()?.next()?.ok()?.path().ok()? == Path::new(self.mark));
        first() == Some(true)
    }
}

pub(crate) struct Writer<'a> {
    tar: tar::Builder<GzEncoder<BufWriter<File>>>,
    manifest: Manifest,
    pub tally: Tally,
    /// Holds the archive until it is complete, and the caller's copies of databases.
    pub scratch: Scratch,
    workspace: &'a Workspace,
    to: PathBuf,
    recipients: &'a [String],
}

impl<'a> Writer<'a> {
    /// Starts an archive. If `recipients` is not empty, it is encrypted to those keys.
    pub fn create(kind: Kind, workspace: &'a Workspace, to: &Path, recipients: &'a [String]) -> Result<Self> {
        let (to, root) = (std::path::absolute(to)?, workspace.root());
        ensure!(
            !PARTS.iter().any(|part| to.starts_with(root.join(part))),
            "a {} cannot be put among the files that it holds",
            kind.noun
        );
        age::check(recipients)?;
        // An archive that will be encrypted is built in the workspace, so that no plaintext reaches the target disk.
        let scratch = scratch_in(if recipients.is_empty() { folder_of(&to)? } else { root })?;
        let archive = scratch.path().join("archive");
        postal::files::write_secret(&archive, b"")?;
        let file = BufWriter::new(File::options().write(true).open(&archive)?);
        let (tar, (manifest, tally)) =
            (tar::Builder::new(GzEncoder::new(file, flate2::Compression::fast())), Default::default());
        let mut writer = Self { tar, manifest, tally, scratch, workspace, to, recipients };
        writer.add_text(kind.mark, FORMAT)?;
        Ok(writer)
    }

    pub fn add(&mut self, name: &str, file: &Path) -> Result<()> {
        self.manifest.insert(name.into(), digest(File::open(file)?)?);
        self.tally.files += 1;
        self.tally.bytes += file.metadata()?.len();
        Ok(self.tar.append_path_with_name(file, name)?)
    }

    /// Adds a file of the workspace. It is copied first, so that it cannot change while it is read.
    pub fn add_plain(&mut self, name: &str) -> Result<()> {
        let copy = self.scratch.path().join("plain");
        match fs::copy(self.workspace.root().join(name), &copy) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            copied => copied.with_context(|| name.to_owned())?,
        };
        self.add(name, &copy)?;
        Ok(fs::remove_file(&copy)?)
    }

    fn add_text(&mut self, name: &str, text: &str) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        self.tar.append_data(&mut header, name, text.as_bytes())
    }

    /// Completes the archive, moves it to its destination and syncs it to disk.
    pub fn finish(mut self) -> Result<Tally> {
        self.add_text(MANIFEST, &serde_json::to_string_pretty(&self.manifest)?)?;
        self.tar.into_inner()?.finish()?.into_inner()?.sync_all()?;
        let (archive, folder) = (self.scratch.path().join("archive"), folder_of(&self.to)?);
        if self.recipients.is_empty() {
            fs::rename(archive, &self.to)?;
        } else {
            let beside = scratch_in(folder)?;
            age::encrypt(&archive, self.recipients, &beside.path().join("archive"))?;
            fs::rename(beside.path().join("archive"), &self.to)?;
        }
        File::open(folder)?.sync_all()?;
        Ok(self.tally)
    }
}

pub(crate) struct Unpacked {
    /// The unpacked files, laid out as a workspace.
    pub scratch: Scratch,
    pub manifest: Manifest,
    pub tally: Tally,
}

/// Verifies all checksums, then unpacks and checks each database. `identity` is the key file for an encrypted archive.
pub(crate) async fn unpack(
    kind: Kind,
    archive: &Path,
    identity: Option<&Path>,
    within: &Path,
    progress: &ProgressBar,
) -> Result<Unpacked> {
    ensure!(archive.is_file(), "there is no file {}", archive.display());
    let decrypted = match age::is_encrypted(archive) {
        true => {
            let identity = identity.with_context(|| format!("{} is encrypted; give --identity", archive.display()))?;
            fs::create_dir_all(within)?;
            let scratch = scratch_in(within)?;
            age::decrypt(archive, identity, &scratch.path().join("archive"))?;
            Some(scratch)
        }
        false => None,
    };
    let plain = decrypted.as_ref().map_or(archive.into(), |scratch| scratch.path().join("archive"));
    let manifest =
        verify(kind, &plain).with_context(|| format!("{} is damaged, or is no {}", archive.display(), kind.noun))?;
    progress.set_length(manifest.len() as u64);

    fs::create_dir_all(within)?;
    let (scratch, mut tally) = (scratch_in(within)?, Tally::default());
    ["memory", "maildir"].iter().try_for_each(|private| create_private_dir(&scratch.path().join(private)))?;
    for entry in open(&plain)?.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !manifest.contains_key(&*name.to_string_lossy()) {
            continue;
        }
        let file = scratch.path().join(&name);
        entry.unpack_in(scratch.path())?;
        File::open(&file)?.sync_all()?;
        let is_database = name == Path::new("memory").join(HUB_FILE)
            || name.starts_with("memory") && name.iter().skip(2).eq([HISTORY_FILE]);
        if is_database && let Some(damage) = snapshot::damage(&file).await? {
            bail!("{}: {damage}", name.display());
        }
        (tally.files, tally.bytes) = (tally.files + 1, tally.bytes + entry.size());
        progress.inc(1);
    }
    Ok(Unpacked { scratch, manifest, tally })
}

fn verify(kind: Kind, archive: &Path) -> Result<Manifest> {
    let (mut archive, mut found, mut listed) = (open(archive)?, Manifest::new(), None::<Manifest>);
    for (index, entry) in archive.entries()?.enumerate() {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let name = path.to_string_lossy();
        if index == 0 {
            ensure!(name == kind.mark, "it lacks the mark");
            ensure!(io::read_to_string(entry.take(16))? == FORMAT, "a newer release wrote it; upgrade protege");
        } else if name == MANIFEST {
            listed = Some(serde_json::from_reader(io::BufReader::new(entry))?);
        } else {
            let is_file = entry.header().entry_type().is_file();
            ensure!(is_file && is_within_workspace(&path), "{name:?} is no file of a workspace");
            found.insert(name.into(), digest(entry)?);
        }
    }
    let listed = listed.context("it ends early")?;
    if let Some(name) = listed.keys().chain(found.keys()).find(|name| listed.get(*name) != found.get(*name)) {
        bail!("{name} is not as it was written");
    }
    // Reading to the end makes gzip verify its own checksum.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(listed)
}

fn folder_of(file: &Path) -> Result<&Path> {
    file.parent().context("give a file's name")
}

fn scratch_in(folder: &Path) -> Result<Scratch> {
    Scratch::within(folder).with_context(|| format!("cannot write to {}", folder.display()))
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
