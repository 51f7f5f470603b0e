//! All personas of a workspace, and the routing of addresses to them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use parking_lot::{Mutex, RwLock};
use postal::address::Address;
use serde::Serialize;
use tokio::sync::watch;

use super::texts::Stamp;
use super::{PROFILE_FILE, Persona, Profile, alias};

/// Rate-limits the rescans that unknown recipients trigger: the next waits this many times as long as the last took.
const RESCAN_SHARE: u32 = 20;

pub enum Lookup {
    Found(Arc<Persona>),
    /// Nothing matched, but the match may be a persona whose `persona.json` has never been readable.
    Uncertain,
    Unknown,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "detail")]
pub enum Problem {
    BrokenFile(String),
    DuplicateAlias(String),
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::BrokenFile(detail) | Self::DuplicateAlias(detail)) = self;
        f.write_str(detail)
    }
}

pub struct Registry {
    pub(super) folder: PathBuf,
    pub(super) domain: String,
    others: Vec<String>,
    state: RwLock<State>,
    /// The earliest time at which a miss may trigger a rescan. The lock is held during a scan.
    next_rescan: Mutex<Instant>,
    changed: watch::Sender<()>,
    /// The modification time that this process last set on the folder.
    pub(super) last_turn: Mutex<Option<SystemTime>>,
    /// The ids of the personas that the relay has admitted or refused.
    pub(crate) known_to_relay: watch::Sender<HashSet<String>>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<String, Entry>,
    /// Maps addresses, without plus tags, to persona ids.
    routes: HashMap<String, String>,
    problems: Vec<Problem>,
    /// The personas that this process has created since the last scan began, which that scan may have missed.
    added: Vec<Entry>,
}

impl State {
    fn add(&mut self, entry: Entry) {
        let Some(persona) = entry.last_good.clone() else { return };
        for address in persona.aliases.iter().chain([&persona.profile.email_address]) {
            self.routes.entry(untagged(address)).or_insert(persona.id().into());
        }
        self.entries.entry(persona.id().into()).or_insert(entry);
    }
}

#[derive(Clone)]
struct Entry {
    stamp: Stamp,
    last_good: Option<Arc<Persona>>,
    error: Option<String>,
}

impl Registry {
    pub fn open(folder: PathBuf, domain: String) -> Self {
        Self::open_for(folder, domain, Vec::new())
    }

    /// Loads the personas in `folder`. Key addresses are at `domain`, and aliases may also be at the `listed` domains.
    pub(crate) fn open_for(folder: PathBuf, domain: String, listed: Vec<String>) -> Self {
        let mut others = Vec::new();
        for other in listed {
            others.extend((other != domain && !others.contains(&other)).then_some(other));
        }
        let (state, next_rescan, changed) = (RwLock::default(), Mutex::new(Instant::now()), watch::Sender::new(()));
        let (last_turn, known_to_relay) = Default::default();
        let registry = Self { folder, domain, others, state, next_rescan, changed, last_turn, known_to_relay };
        registry.refresh();
        registry
    }

    /// Returns `mail_domain`, followed by `other_domains`.
    pub(crate) fn domains(&self) -> impl Iterator<Item = &str> {
        [&self.domain].into_iter().chain(&self.others).map(String::as_str)
    }

    pub(crate) fn serves(&self, domain: &str) -> bool {
        self.domains().any(|ours| ours == domain)
    }

    /// Expands an alias. A bare name gives an address at each of our domains, and a full address only counts at ours.
    pub(super) fn addresses_of(&self, listed: &str) -> Result<Vec<Address>> {
        let mut addresses = self.domains().map(|domain| alias::parse(listed, domain)).collect::<Result<Vec<_>>>()?;
        addresses.dedup();
        addresses.retain(|address| self.serves(address.domain()));
        Ok(addresses)
    }

    /// Returns all personas, oldest first.
    pub fn all(&self) -> Vec<Arc<Persona>> {
        let personas = self.state.read().entries.values().filter_map(|entry| entry.last_good.clone()).collect();
        by_age(personas)
    }

    pub(super) fn any(&self, wanted: impl Fn(&Persona) -> bool) -> Option<Arc<Persona>> {
        self.state.read().entries.values().filter_map(|entry| entry.last_good.as_ref()).find(|it| wanted(it)).cloned()
    }

    /// Registers a persona that this process has just created, without rescanning the others.
    pub(super) fn add(&self, id: &str) -> Result<Arc<Persona>> {
        let folder = self.folder.join(id);
        let stamp = Stamp::of(&folder.join(PROFILE_FILE)).context("the persona's files cannot be read back")?;
        let persona = Arc::new(self.load(&folder, None)?);
        let entry = Entry { stamp, last_good: Some(persona.clone()), error: None };
        let mut state = self.state.write();
        state.add(entry.clone());
        state.added.push(entry);
        drop(state);
        self.changed.send_replace(());
        Ok(persona)
    }

    pub fn get(&self, id: &str) -> Option<Arc<Persona>> {
        self.state.read().entries.get(id)?.last_good.clone()
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.state.read().problems.clone()
    }

    /// Returns a receiver that is notified whenever a `persona.json` is added, changed or removed.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Returns the persona that `address` reaches by key or alias, ignoring any plus tag.
    pub fn at(&self, address: &Address) -> Option<Arc<Persona>> {
        let state = self.state.read();
        let id = state.routes.get(&untagged(address))?;
        state.entries.get(id)?.last_good.clone()
    }

    pub fn reaches(&self, address: &Address, persona: &Persona) -> bool {
        self.at(address).is_some_and(|found| found.id() == persona.id())
    }

    /// Looks up a recipient. Unlike [`Self::at`], it checks the disk on a miss and can answer `Uncertain`.
    pub fn route(&self, address: &Address) -> Lookup {
        if !self.serves(address.domain()) {
            return Lookup::Unknown;
        }
        self.look_up(|| self.at(address))
    }

    /// Looks up a job's persona. Unlike [`Self::get`], it checks the disk on a miss and can answer `Uncertain`.
    pub fn find(&self, id: &str) -> Lookup {
        match self.look_up(|| self.get(id)) {
            Lookup::Found(persona) if persona.awaits_blueprint() => Lookup::Uncertain,
            lookup => lookup,
        }
    }

    /// Runs `find`, and rescans the disk on a miss, because file events arrive late or, on some mounts, never.
    fn look_up(&self, find: impl Fn() -> Option<Arc<Persona>>) -> Lookup {
        let found = find().or_else(|| {
            if *self.next_rescan.lock() <= Instant::now() {
                self.refresh();
            }
            find()
        });
        match found {
            Some(persona) => Lookup::Found(persona),
            None if self.state.read().entries.values().any(|entry| entry.last_good.is_none()) => Lookup::Uncertain,
            None => Lookup::Unknown,
        }
    }

    /// Reloads each `persona.json` that has changed.
    pub fn refresh(&self) {
        let mut next_rescan = self.next_rescan.lock();
        let began = Instant::now();
        // Newly added personas still have to be checked for duplicate aliases and linked to their blueprints.
        let has_added = !std::mem::take(&mut self.state.write().added).is_empty();
        // Work on a copy, so that routing mail and creating inboxes are not blocked while the disk is read.
        let known = self.state.read().entries.clone();
        let entries = self.scan(&known);
        let stamps = |entries: &BTreeMap<String, Entry>| entries.values().map(|entry| entry.stamp).collect::<Vec<_>>();
        *next_rescan = Instant::now() + began.elapsed() * RESCAN_SHARE;
        if stamps(&entries) == stamps(&known) && !has_added {
            return;
        }
        let before = self.state.read().routes.clone();
        let (routes, mut problems) = routes(&entries, &before);
        problems.extend(entries.values().filter_map(|entry| entry.error.clone().map(Problem::BrokenFile)));
        problems.extend(link_deployments(&entries, &self.folder));
        let (mut next, mut state) = (State { entries, routes, problems, added: Vec::new() }, self.state.write());
        state.added.iter().for_each(|entry| next.add(entry.clone()));
        next.added = std::mem::take(&mut state.added);
        std::mem::swap(&mut *state, &mut next);
        drop(state);
        self.changed.send_replace(());
    }

    fn scan(&self, known: &BTreeMap<String, Entry>) -> BTreeMap<String, Entry> {
        let folders = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let entry = |folder: std::fs::DirEntry| {
            let name = folder.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            let (file, before) = (folder.path().join(PROFILE_FILE), known.get(&name));
            let stamp = Stamp::of(&file)?;
            if let Some(unchanged) = before.filter(|before| before.stamp == stamp) {
                return Some((name, unchanged.clone()));
            }
            let last_good = before.and_then(|before| before.last_good.clone());
            let entry = match self.load(&folder.path(), last_good.as_deref()) {
                Ok(persona) => Entry { stamp, last_good: Some(Arc::new(persona)), error: None },
                Err(error) => Entry { stamp, last_good, error: Some(format!("{}: {error:#}", file.display())) },
            };
            Some((name, entry))
        };
        folders.filter_map(entry).collect()
    }

    fn load(&self, folder: &Path, before: Option<&Persona>) -> Result<Persona> {
        let profile = Profile::load(&folder.join(PROFILE_FILE), &self.domain)?;
        let mut aliases = Vec::new();
        for listed in profile.aliases.iter().filter(|listed| !listed.trim().is_empty()) {
            for address in self.addresses_of(listed)? {
                aliases.extend((!aliases.contains(&address)).then_some(address));
            }
        }
        let texts = before.map(|persona| persona.texts.clone()).unwrap_or_default();
        Ok(Persona::new(profile, super::Additions::load(&folder.join(PROFILE_FILE))?, folder, aliases, texts))
    }
}

fn untagged(address: &Address) -> String {
    format!("{}@{}", address.name(), address.domain())
}

fn by_age(mut personas: Vec<Arc<Persona>>) -> Vec<Arc<Persona>> {
    personas.sort_by(|a, b| a.profile.created_at.cmp(&b.profile.created_at));
    personas
}

/// Builds the routing table. An alias that two personas claim stays with the one that had it `before`.
fn routes(
    entries: &BTreeMap<String, Entry>,
    before: &HashMap<String, String>,
) -> (HashMap<String, String>, Vec<Problem>) {
    let personas = by_age(entries.values().filter_map(|entry| entry.last_good.clone()).collect());
    let (mut holders, mut problems) = (HashMap::<String, &Persona>::new(), Vec::new());
    for persona in &personas {
        for address in persona.aliases.iter().chain([&persona.profile.email_address]) {
            let holder = holders.entry(untagged(address)).or_insert(persona);
            if holder.id() != persona.id() {
                let (first, second) = (holder.label(), persona.label());
                problems
                    .push(Problem::DuplicateAlias(format!("alias {address} is claimed by both {first} and {second}")));
                if before.get(&untagged(address)).is_some_and(|id| id == persona.id()) {
                    *holder = persona;
                }
            }
        }
    }
    (holders.into_iter().map(|(name, persona)| (name, persona.id().into())).collect(), problems)
}

fn link_deployments(entries: &BTreeMap<String, Entry>, folder: &Path) -> Vec<Problem> {
    let link = |persona: &Arc<Persona>| {
        let id = persona.profile.blueprint.as_ref()?;
        let blueprint = entries.get(id).and_then(|entry| entry.last_good.clone());
        let Some(blueprint) = blueprint.filter(|blueprint| blueprint.profile.blueprint.is_none()) else {
            let file = folder.join(persona.id()).join(PROFILE_FILE);
            return Some(Problem::BrokenFile(format!(
                "{}: blueprint {id} is no readable persona, or is a deployment",
                file.display()
            )));
        };
        persona.inherit(blueprint);
        None
    };
    entries.values().filter_map(|entry| entry.last_good.as_ref()).filter_map(link).collect()
}
