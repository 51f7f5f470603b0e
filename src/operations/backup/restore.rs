//! The archive is checked whole before anything is written, and its databases before anything is put in place.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use postal::files::create_private_dir;

use super::{FORMAT, MANIFEST, MARK, Manifest, PARTS, Tally, digest, open};
use crate::store::snapshot::{self, HISTORY_FILE, HUB_FILE};
use crate::workspace::Workspace;

pub async fn restore(workspace: &Workspace, archive: &Path, progress: &ProgressBar) -> Result<Tally> {
    let root = workspace.root();
    let is_there = |part: &&&str| {
        fs::read_dir(root.join(part)).map_or_else(|_| root.join(part).exists(), |mut all| all.next().is_some())
    };
    let taken: Vec<_> = PARTS.iter().filter(is_there).copied().collect();
    ensure!(
        taken.is_empty(),
        "{} has {} already, and nothing is overwritten; restore into an empty folder",
        root.display(),
        taken.join(", ")
    );
    ensure!(archive.is_file(), "there is no file {}", archive.display());
    let manifest = verify(archive)
        .with_context(|| format!("nothing was restored: {} is damaged, or is no backup", archive.display()))?;
    progress.set_length(manifest.len() as u64);

    fs::create_dir_all(root)?;
    let (scratch, mut tally) = (postal::scratch::Scratch::within(root)?, Tally::default());
    ["memory", "maildir"].iter().try_for_each(|private| create_private_dir(&scratch.path().join(private)))?;
    for entry in open(archive)?.entries()? {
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
            bail!("nothing was restored: {}: {damage}", name.display());
        }
        (tally.files, tally.bytes) = (tally.files + 1, tally.bytes + entry.size());
        progress.inc(1);
    }
    for part in PARTS.iter().filter(|part| scratch.path().join(part).exists()) {
        fs::rename(scratch.path().join(part), root.join(part))?;
    }
    File::open(root)?.sync_all()?;
    Ok(tally)
}

fn verify(archive: &Path) -> Result<Manifest> {
    let (mut archive, mut found, mut listed) = (open(archive)?, Manifest::new(), None::<Manifest>);
    for (index, entry) in archive.entries()?.enumerate() {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let name = path.to_string_lossy();
        if index == 0 {
            ensure!(name == MARK, "it lacks the mark");
            ensure!(std::io::read_to_string(entry.take(16))? == FORMAT, "a newer release wrote it; upgrade protege");
        } else if name == MANIFEST {
            listed = Some(serde_json::from_reader(std::io::BufReader::new(entry))?);
        } else {
            let is_plain = entry.header().entry_type().is_file()
                && path.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_plain && PARTS.iter().any(|part| path.starts_with(part)), "{name:?} is no file of a workspace");
            found.insert(name.into(), digest(entry)?);
        }
    }
    let listed = listed.context("it ends early")?;
    if let Some(name) = listed.keys().chain(found.keys()).find(|name| listed.get(*name) != found.get(*name)) {
        bail!("{name} is not as it was written");
    }
    // Reading to the end checks gzip's own sum.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink())?;
    Ok(listed)
}
