//! Web sites whose pages are copied into `knowledge/`. Each site's sync state is kept in the persona's `sites/`.

mod crawl;
mod fetch;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::gateway::Gateway;
use crate::persona::{KNOWLEDGE_FOLDER, Persona};

const SITES_FOLDER: &str = "sites";
const AFTER_FAILURE: Duration = Duration::from_secs(3600);
/// How often the gateway checks whether another process has finished syncing a site.
const WHILE_BUSY: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Site {
    pub url: Url,
    /// The folder for the site's pages, relative to `knowledge/`.
    pub folder: String,
    /// When the last sync ended, whether or not it succeeded. `None` means that a sync is due.
    pub tried_at: Option<DateTime<Utc>>,
    pub synced_at: Option<DateTime<Utc>>,
    /// Why the last sync failed.
    pub problem: Option<String>,
    /// True if the last sync hit the page limit or was cut short.
    pub is_partial: bool,
    pub pages: BTreeMap<Url, Page>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    /// The file's name within the site's folder. `None` for a page with no text to keep, such as one with only links.
    pub file: Option<String>,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    pub problem: Option<String>,
}

/// Reduces `text` to letters, digits and hyphens, for use in a file name.
pub fn slug(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase().chars().take(50).collect()
}

pub fn all(persona: &Persona) -> Vec<Site> {
    let files = crate::persona::files_under(&persona.folder.join(SITES_FOLDER));
    let read = |file: &PathBuf| {
        let site =
            postal::files::read_text(file).map_err(anyhow::Error::from).and_then(|it| Ok(serde_json::from_str(&it)?));
        site.inspect_err(|error| tracing::warn!(file = %file.display(), %error, "this site is not synced")).ok()
    };
    // A site file may have been edited by hand, so its paths must be checked to stay inside `knowledge/`.
    let stays_inside = |site: &Site| {
        let mut names = site.pages.values().filter_map(|page| page.file.as_ref()).chain([&site.folder]);
        names.all(|name| crate::persona::is_plain_path(name))
    };
    files.iter().filter_map(read).filter(stays_inside).collect()
}

impl Site {
    /// Returns the existing site for `url`, or a new, unsaved one whose folder is under `parent`.
    pub fn at(persona: &Persona, mut url: Url, parent: Option<&str>) -> Result<Self> {
        ensure!(
            matches!(url.scheme(), "http" | "https") && url.has_host(),
            "only http and https addresses can be read"
        );
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a URL with a password would be shown to senders"
        );
        url.set_fragment(None);
        let is_same = |site: &Self| site.url.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/');
        let name = slug(&url[url::Position::BeforeHost..]);
        let folder = parent.map_or_else(|| name.clone(), |parent| format!("{parent}/{name}"));
        if let Some(known) = all(persona).into_iter().find(is_same) {
            ensure!(parent.is_none() || known.folder == folder, "it is in {} already; remove it first", known.folder);
            return Ok(known);
        }
        let (tried_at, synced_at, problem, is_partial, pages) = Default::default();
        let site = Self { url, folder, tried_at, synced_at, problem, is_partial, pages };
        let is_taken = site.pages_folder(persona).exists() || site.file(persona).exists();
        ensure!(!is_taken, "knowledge/{} is there already; remove it, or name another folder", site.folder);
        Ok(site)
    }

    fn file(&self, persona: &Persona) -> PathBuf {
        persona.folder.join(SITES_FOLDER).join(format!("{}.json", self.folder.replace('/', "+")))
    }

    fn pages_folder(&self, persona: &Persona) -> PathBuf {
        persona.folder.join(KNOWLEDGE_FOLDER).join(&self.folder)
    }

    fn save(&self, persona: &Persona) -> Result<()> {
        ensure!(persona.folder.exists(), "its persona has been deleted");
        Ok(postal::files::write_atomic(&self.file(persona), serde_json::to_string_pretty(self)?.as_bytes())?)
    }

    /// Takes the site's lock, which all processes share. Returns `None` if it is held, as during a sync.
    fn take_turn(&self, gateway: &Gateway, persona: &Persona) -> Result<Option<File>> {
        let path = gateway.workspace.memory().join(format!("{}-{}.lock", persona.id(), slug(&self.folder)));
        let lock = File::options().create(true).append(true).open(path)?;
        Ok(lock.try_lock().is_ok().then_some(lock))
    }

    /// Reloads the site from disk, since the previous holder of the lock may have changed it.
    fn reloaded(&self, persona: &Persona) -> Option<Self> {
        all(persona).into_iter().find(|site| site.folder == self.folder)
    }

    /// Asks the gateway to sync the site now, unless a sync is already running.
    pub fn make_due(&self, gateway: &Gateway, persona: &Persona) -> Result<()> {
        if let Some(_turn) = self.take_turn(gateway, persona)? {
            Self { tried_at: None, ..self.reloaded(persona).unwrap_or_else(|| self.clone()) }.save(persona)?;
        }
        gateway.workspace.wake_gateway()
    }

    pub fn remove(&self, gateway: &Gateway, persona: &Persona) -> Result<()> {
        let _turn = self.take_turn(gateway, persona)?.context("it is being synced; try again when that has ended")?;
        // The pages are deleted first, because without the site's file nothing would record where they came from.
        if self.pages_folder(persona).exists() {
            fs::remove_dir_all(self.pages_folder(persona))?;
        }
        Ok(fs::remove_file(self.file(persona))?)
    }

    /// Syncs the site. A failed crawl is recorded in the returned site's `problem`, and the last good pages are kept.
    pub async fn sync(self, gateway: &Gateway, persona: &Persona, progress: &ProgressBar) -> Result<Self> {
        let _turn = loop {
            match self.take_turn(gateway, persona)? {
                Some(turn) => break turn,
                None => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        };
        self.reloaded(persona).unwrap_or(self).sync_in_turn(gateway, persona, progress).await
    }

    async fn sync_in_turn(mut self, gateway: &Gateway, persona: &Persona, progress: &ProgressBar) -> Result<Self> {
        self.tried_at = None;
        self.save(persona)?;
        let outcome = crawl::run(&mut self, persona, &gateway.additions().knowledge, progress).await;
        (self.tried_at, self.problem) = (Some(Utc::now()), outcome.err().map(|error| format!("{error:#}")));
        self.synced_at = if self.problem.is_none() { self.tried_at } else { self.synced_at };
        self.save(persona).map(|()| self)
    }

    fn due_in(&self, every: Duration) -> Duration {
        let every = if self.problem.is_some() { every.min(AFTER_FAILURE) } else { every };
        let since = self.tried_at.map(|at| (Utc::now() - at).to_std().unwrap_or_default());
        since.map_or(Duration::ZERO, |since| every.saturating_sub(since))
    }
}

pub(super) async fn keep_synced(gateway: &Gateway) {
    let (mut woken, every) =
        (gateway.woken.subscribe(), gateway.additions().knowledge.sync_every.max(Duration::from_secs(1)));
    loop {
        let mut waits = Vec::new();
        for persona in gateway.personas.all().iter().filter(|persona| persona.folder.join(SITES_FOLDER).exists()) {
            for site in all(persona) {
                waits.push(sync_if_due(gateway, persona, site, every).await.unwrap_or_else(|error| {
                    tracing::warn!(error = format!("{error:#}"), "cannot sync a site");
                    AFTER_FAILURE
                }));
            }
        }
        let soonest = waits.into_iter().min();
        tokio::select! {
            _ = woken.changed() => {}
            () = tokio::time::sleep(soonest.unwrap_or_default()), if soonest.is_some() => {}
        }
    }
}

/// Syncs the site if it is due, and returns the time until the next sync.
async fn sync_if_due(gateway: &Gateway, persona: &Persona, site: Site, every: Duration) -> Result<Duration> {
    if !site.due_in(every).is_zero() {
        return Ok(site.due_in(every));
    }
    let Some(_turn) = site.take_turn(gateway, persona)? else { return Ok(WHILE_BUSY) };
    let Some(site) = site.reloaded(persona).filter(|site| site.due_in(every).is_zero()) else { return Ok(WHILE_BUSY) };
    let site = site.sync_in_turn(gateway, persona, &ProgressBar::hidden()).await?;
    if let Some(problem) = &site.problem {
        tracing::warn!(site = %site.url, problem, "a sync failed; the last good copy serves");
    }
    Ok(site.due_in(every))
}
