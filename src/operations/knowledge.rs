//! Adding, listing, searching and removing a persona's knowledge sources.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::not_found;
use crate::gateway::Gateway;
use crate::harness::sources::joined;
use crate::knowledge::sites::{self, Site};
use crate::knowledge::{self, Knowledge, Question, Status};
use crate::persona::{self, KNOWLEDGE_FOLDER, Persona, Roles, is_plain_path};

const SEARCH_TOKENS: usize = 2_000;
const ACCESS_KEY: &str = "knowledgeAccess";

/// A file, or a site with all its pages.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = KnowledgeSource)]
pub(crate) struct Source {
    /// Its path within `knowledge/`. A site's is a folder.
    pub name: String,
    /// Of a site.
    pub url: Option<String>,
    /// `read`, `reading`, `partial` when a limit was reached, or `failed`. After a failure, any earlier copy serves.
    pub state: &'static str,
    pub problem: Option<String>,
    /// The files that have been read: a site's pages, or the file itself.
    pub files: Vec<String>,
    /// A site's pages that could not be read, each with the reason.
    pub failed_pages: Vec<String>,
    pub words: usize,
    pub passages: usize,
    /// Those that can be found by their meaning, and not only by their words.
    pub embedded: usize,
    /// Who may be told what it says.
    pub readers: String,
    pub synced_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = KnowledgeMatch)]
pub(crate) struct Match {
    pub file: String,
    pub url: Option<String>,
    pub score: f32,
    pub text: String,
}

impl Source {
    fn add(&mut self, file: &Status) {
        self.files.extend(file.article.iter().map(|article| article.name.clone()));
        self.words += file.article.as_ref().map_or(0, |article| article.words);
        (self.passages, self.embedded) = (self.passages + file.passages, self.embedded + file.embedded);
    }

    /// Describes for the operator how much of the source was read, and what failed.
    pub fn outcome(&self) -> String {
        let counted = |count: usize, what: &str| format!("{count} {what}{}", if count == 1 { "" } else { "s" });
        let pages = self.url.as_ref().map(|_| counted(self.files.len(), "page") + ", ").unwrap_or_default();
        let failed =
            Some(self.failed_pages.len()).filter(|n| *n > 0).map(|n| format!("; {} failed", counted(n, "page")));
        let read = format!("{pages}{}{}", counted(self.words, "word"), failed.unwrap_or_default());
        match (self.state, &self.problem) {
            ("reading", _) if self.files.is_empty() => "being read".into(),
            ("reading", _) => format!("being read; {read} so far"),
            (_, Some(problem)) if self.files.is_empty() => format!("not read: {problem}"),
            (_, Some(problem)) => format!("the last good copy serves ({read}), since {problem}"),
            ("partial", _) if self.url.is_some() => format!("{read}; it has more than knowledge.max_pages"),
            ("partial", _) => format!("{read}, which is only a part of it"),
            _ => read,
        }
    }
}

fn state(is_waiting: bool, problem: &Option<String>, is_partial: bool) -> &'static str {
    match () {
        () if is_waiting => "reading",
        () if problem.is_some() => "failed",
        () if is_partial => "partial",
        () => "read",
    }
}

/// Describes which roles may be told the contents of the file or folder `name`.
pub(crate) fn readers(knowledge: &Knowledge, name: &str) -> String {
    let roles: Vec<_> = knowledge.roles_for(name).iter().map(Roles::to_string).collect();
    if roles.is_empty() { "anyone".into() } else { roles.join("; and of those, ") }
}

/// Lists the persona's own sources, sites first. Its blueprint's sources are not included.
pub(crate) fn sources(knowledge: &Knowledge, persona: &Persona) -> Vec<Source> {
    let of_site = |site: Site| Source {
        state: state(site.tried_at.is_none(), &site.problem, site.is_partial),
        failed_pages: site
            .pages
            .iter()
            .filter_map(|(url, page)| Some(format!("{url}: {}", page.problem.as_ref()?)))
            .collect(),
        readers: readers(knowledge, &site.folder),
        url: Some(site.url.into()),
        name: site.folder,
        problem: site.problem,
        synced_at: site.synced_at,
        ..Source::default()
    };
    let mut all: Vec<_> = sites::all(persona).into_iter().map(of_site).collect();
    let sites = all.len();
    for file in knowledge.statuses() {
        if let Some(site) = all[..sites].iter_mut().find(|site| is_within(&file.name, &site.name)) {
            site.failed_pages.extend(file.problem.iter().map(|problem| format!("{}: {problem}", file.name)));
            site.add(&file);
            continue;
        }
        let (name, state) = (file.name.clone(), state(file.is_waiting, &file.problem, file.is_partial));
        let mut source = Source {
            readers: readers(knowledge, &name),
            name,
            state,
            problem: file.problem.clone(),
            ..Source::default()
        };
        source.add(&file);
        all.push(source);
    }
    all
}

fn is_within(name: &str, folder: &str) -> bool {
    name.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Validates a typed name, and returns it as a path relative to `knowledge/`.
pub(crate) fn checked_name(name: &str) -> Result<&str> {
    let name = name.trim().trim_end_matches('/');
    let name = name.strip_prefix("knowledge/").unwrap_or(name);
    ensure!(
        is_plain_path(name),
        "{name:?} cannot be a name in knowledge/: it is empty, hidden, too deep or leads outside"
    );
    Ok(name)
}

/// Validates like [`checked_name`], and adopts the letter case of existing files, because access limits ignore case
/// too.
pub(crate) fn spelled(persona: &Persona, name: &str) -> Result<String> {
    let (mut path, mut parts) = (path_of(persona, ""), Vec::new());
    for part in checked_name(name)?.split('/') {
        let others = (!path.join(part).exists()).then(|| fs::read_dir(&path).ok()).flatten().into_iter().flatten();
        let (lower, mut names) = (part.to_lowercase(), others.filter_map(|it| it.ok()?.file_name().into_string().ok()));
        let part = names.find(|name| name.to_lowercase() == lower).unwrap_or(part.into());
        path.push(&part);
        parts.push(part);
    }
    Ok(parts.join("/"))
}

/// Resolves `source` to a name in `knowledge/`. A URL resolves to the folder of that site.
fn named(persona: &Persona, source: &str) -> Result<String> {
    if !source.contains("://") {
        return spelled(persona, source);
    }
    let is_it = |site: &Site| site.url.as_str().trim_end_matches('/') == source.trim().trim_end_matches('/');
    Ok(sites::all(persona).into_iter().find(is_it).ok_or(not_found("site"))?.folder)
}

/// Returns a note that a deployment also has its blueprint's knowledge, or `None` for any other persona.
pub(crate) fn inheritance(persona: &Persona) -> Option<String> {
    let blueprint = persona.blueprint()?;
    Some(format!(
        "It also has the knowledge of its blueprint {}, which is listed and changed there.",
        blueprint.profile.name()
    ))
}

fn path_of(persona: &Persona, name: &str) -> PathBuf {
    persona.folder.join(KNOWLEDGE_FOLDER).join(name)
}

/// Writes a knowledge file, and returns its name and whether it replaced another. A file that cannot be parsed is
/// refused, and any existing file of that name is kept.
pub(crate) async fn add_file(
    gateway: &Gateway,
    persona: &Persona,
    name: &str,
    bytes: Vec<u8>,
) -> Result<(String, bool)> {
    let name = &*spelled(persona, name)?;
    ensure!(!sites::all(persona).iter().any(|site| is_within(name, &site.folder)), "that folder is a site's copy");
    let path = path_of(persona, name);
    ensure!(!path.is_dir(), "a folder has that name");
    knowledge::try_reading(gateway, persona, name, bytes.clone()).await.map_err(anyhow::Error::msg)?;
    let replaces = path.exists();
    postal::files::write_atomic(&path, &bytes)?;
    knowledge::mark_stale(Some(&path));
    Ok((name.into(), replaces))
}

pub(crate) fn site_at(persona: &Persona, url: &str, folder: Option<&str>) -> Result<Site> {
    let Ok(url) = url.trim().parse() else { bail!("{url:?} is no URL; begin it with https://") };
    Site::at(persona, url, folder.map(|folder| spelled(persona, folder)).transpose()?.as_deref())
}

/// Removes a file, a folder with any sites in it, or a site given by its URL. Returns the name that was removed.
pub(crate) async fn remove(gateway: &Gateway, persona: &Persona, source: &str) -> Result<String> {
    let (sites, name) = (sites::all(persona), &*named(persona, source)?);
    let path = path_of(persona, name);
    if let Some(site) = sites.iter().find(|site| name != site.folder && is_within(name, &site.folder)) {
        bail!("it is a page of {}, and the next sync would bring it back; remove the site", site.url);
    }
    let within: Vec<_> = sites.iter().filter(|site| is_within(&site.folder, name)).collect();
    let is_inherited =
        !path.exists() && persona.blueprint().is_some_and(|blueprint| path_of(&blueprint, name).exists());
    ensure!(!within.is_empty() || !is_inherited, "it is the blueprint's; remove it there");
    ensure!(!within.is_empty() || path.symlink_metadata().is_ok(), not_found("source"));
    within.into_iter().try_for_each(|site| site.remove(gateway, persona))?;
    match path.symlink_metadata() {
        Ok(it) if it.is_dir() => fs::remove_dir_all(&path)?,
        Ok(_) => fs::remove_file(&path)?,
        Err(_) => {}
    }
    knowledge::mark_stale(Some(&path));
    Knowledge::glance(gateway, persona).await;
    Ok(name.into())
}

/// Restricts a folder to the typed `roles`; "anyone" lifts the limit. Returns the folder's name and the updated
/// persona.
pub(crate) fn limit(gateway: &Gateway, persona: &Persona, folder: &str, roles: &str) -> Result<(String, Arc<Persona>)> {
    let name = named(persona, folder)?;
    let key = persona::folder_key(&name);
    let value = match *roles.split([',', ' ']).filter(|role| !role.is_empty()).collect::<Vec<_>>() {
        [] => bail!("name the roles, or \"anyone\""),
        [one] => Value::from(one),
        ref several => several.into(),
    };
    let is_lifted = Roles::parse(&value).map_err(anyhow::Error::msg)? == Roles::Anyone;
    let is_blueprints = |it: Arc<Persona>| it.additions().knowledge_access.0.iter().any(|(folder, _)| *folder == key);
    let has_own = persona.additions().knowledge_access.0.iter().any(|(folder, _)| *folder == key);
    ensure!(
        !is_lifted || has_own || !persona.blueprint().is_some_and(is_blueprints),
        "its blueprint limits that folder; lift it there"
    );
    let mut limits: Map<_, _> =
        persona.profile.unknown.get(ACCESS_KEY).and_then(Value::as_object).cloned().unwrap_or_default();
    limits.retain(|written, _| persona::folder_key(written) != key);
    limits.extend((!is_lifted).then_some((key, value)));
    Ok((
        name,
        gateway
            .personas
            .set_keys(persona, [(ACCESS_KEY, if limits.is_empty() { Value::Null } else { limits.into() })])?,
    ))
}

/// Searches all of the knowledge, ignoring access limits, as for an admin's question.
pub(crate) async fn search(gateway: &Gateway, knowledge: Knowledge, query: &str) -> Result<Vec<Match>> {
    ensure!(!query.trim().is_empty(), "say what to look for");
    let found = Arc::new(knowledge).search(gateway, Question::plain(query), SEARCH_TOKENS, None).await;
    let show = |it: &knowledge::Excerpts| Match {
        file: it.article.name.clone(),
        url: it.article.url.as_ref().map(ToString::to_string),
        score: it.score,
        text: joined(it),
    };
    Ok(found.iter().map(show).collect())
}

/// Reads and embeds everything that has changed. A failure to embed is only a warning, since keyword search still
/// works.
pub(crate) async fn index(gateway: &Gateway, persona: &Persona, progress: &ProgressBar) -> (Knowledge, Option<String>) {
    progress.reset();
    progress.set_message("Reading");
    let knowledge = Knowledge::complete(gateway, persona, progress).await;
    progress.set_message("Embedding");
    let failure = knowledge.embed(gateway, progress).await.err();
    (knowledge, failure.map(|failure| format!("cannot embed, so some passages are found by keywords alone: {failure}")))
}
