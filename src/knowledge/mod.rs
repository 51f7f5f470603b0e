//! A persona's knowledge: the files in `knowledge/`, the sites that are copied there, and search over both.

mod article;
mod background;
mod files;
mod index;
pub mod language;
pub mod learn;
mod library;
mod passages;
mod query;
mod rank;
pub mod sites;

use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use postal::retry::Failure;

pub use self::article::Article;
pub use self::background::keep_current;
pub use self::files::{MAX_FILE_BYTES, refusal_of};
use self::library::Library;
pub use self::library::{Status, mark_stale};
pub use self::query::Question;
pub use self::rank::Excerpts;
use crate::gateway::Gateway;
use crate::memory;
use crate::model::Embedder;
use crate::persona::{Persona, Roles};
use crate::store::Role;

pub const FIRST_FILE: &str = "CONTENT.md";
const GLANCE: Duration = Duration::from_secs(2);

/// Checks that `bytes` are usable as the knowledge file `name`. Any conversion is cached for when the file is indexed.
pub async fn try_reading(gateway: &Gateway, persona: &Persona, name: &str, bytes: Vec<u8>) -> Result<(), String> {
    let name = name.to_owned();
    let reading = Library::of(gateway, persona).read(move || files::open_bytes(&name, bytes)).await?;
    if reading.text.is_empty() { Err("it holds no text".into()) } else { Ok(()) }
}

/// A persona's own and inherited knowledge, limited to what a given set of readers may see.
pub struct Knowledge {
    /// The persona's own library, then its blueprint's. An own file overrides the blueprint's file of the same name.
    libraries: Vec<Arc<Library>>,
    /// The folders that are restricted to roles, and whether the readers meet each restriction.
    limits: Vec<Limit>,
}

struct Limit {
    /// The folder's path, in lower case.
    folder: String,
    roles: Roles,
    is_met: bool,
}

impl Limit {
    fn covers(&self, name: &str) -> bool {
        name.to_lowercase().strip_prefix(&self.folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl Knowledge {
    /// Returns the knowledge indexed so far, with no role restrictions applied, as the operator may see it.
    pub fn at_hand(gateway: &Gateway, persona: &Persona) -> Self {
        let blueprint = persona.blueprint();
        let owners = || [persona].into_iter().chain(blueprint.as_deref());
        let limits = owners().flat_map(|owner| &owner.additions().knowledge_access.0);
        Self {
            libraries: owners().map(|owner| Library::of(gateway, owner)).collect(),
            limits: limits
                .map(|(folder, roles)| Limit { folder: folder.clone(), roles: *roles, is_met: true })
                .collect(),
        }
    }

    /// Returns the knowledge with the latest edits, unless indexing them takes longer than a reply can wait.
    pub async fn current(gateway: &Gateway, persona: &Persona) -> Self {
        let knowledge = Self::at_hand(gateway, persona);
        for library in &knowledge.libraries {
            library.catch_up().await;
        }
        knowledge
    }

    /// Works like [`Self::current`] with a short timeout, for a console page that can show files as still being read.
    pub async fn glance(gateway: &Gateway, persona: &Persona) -> Self {
        let current = tokio::time::timeout(GLANCE, Self::current(gateway, persona)).await;
        current.unwrap_or_else(|_| Self::at_hand(gateway, persona))
    }

    /// Returns the knowledge after reading every file, however long that takes.
    pub async fn complete(gateway: &Gateway, persona: &Persona, progress: &ProgressBar) -> Self {
        let knowledge = Self::at_hand(gateway, persona);
        for library in &knowledge.libraries {
            library.refresh(progress).await;
        }
        knowledge
    }

    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Hides each restricted folder unless every reader has one of its roles. A reader is a role and an is-proven flag.
    pub fn for_readers(mut self, readers: &[(Role, bool)]) -> Self {
        for limit in &mut self.limits {
            limit.is_met = readers.iter().all(|(role, is_proven)| limit.roles.include(*role, *is_proven));
        }
        self
    }

    /// Returns the role restrictions on the file `name`. The list is empty if anyone may see it.
    pub fn roles_for(&self, name: &str) -> Vec<Roles> {
        let limits = self.limits.iter().filter(|limit| limit.roles != Roles::Anyone && limit.covers(name));
        limits.map(|limit| limit.roles).collect()
    }

    /// Returns the restricted folders that contain no files, which may be misspelt.
    pub fn idle_limits(&self) -> Vec<String> {
        let files: Vec<_> = self.libraries.iter().flat_map(|library| library.statuses()).collect();
        let idle = self.limits.iter().filter(|limit| !files.iter().any(|file| limit.covers(&file.name)));
        idle.map(|limit| limit.folder.clone()).collect()
    }

    fn may_read(&self, name: &str) -> bool {
        self.limits.iter().all(|limit| limit.is_met || !limit.covers(name))
    }

    fn with_view<T>(&self, look: impl FnOnce(&rank::View<'_>) -> T) -> T {
        let indexes: Vec<_> = self.libraries.iter().map(|library| library.index.read()).collect();
        look(&rank::View {
            indexes: indexes.iter().map(|index| &**index).collect(),
            may_read: &|name| self.may_read(name),
        })
    }

    pub fn article(&self, name: &str) -> Option<Arc<Article>> {
        self.with_view(|view| view.article(name))
    }

    pub fn any(&self, is_it: impl Fn(&Article) -> bool) -> bool {
        self.with_view(|view| view.articles().any(|article| is_it(article)))
    }

    /// Returns all articles, starting with `FIRST_FILE`, or `None` if they exceed `tokens`.
    pub fn whole(&self, tokens: usize) -> Option<Vec<Arc<Article>>> {
        let mut room = tokens;
        let fits =
            |article: &Arc<Article>| room.checked_sub(article.tokens).map(|left| room = left).map(|()| article.clone());
        let mut all: Vec<_> = self.with_view(|view| view.articles().map(fits).collect::<Option<_>>())?;
        all.sort_by(|a, b| (a.name != FIRST_FILE, &a.name).cmp(&(b.name != FIRST_FILE, &b.name)));
        Some(all)
    }

    pub fn has_several_articles(&self) -> bool {
        self.with_view(|view| view.articles().nth(1).is_some())
    }

    /// Returns the status of each of the persona's own files, including unread ones.
    pub fn statuses(&self) -> Vec<Status> {
        self.libraries.first().map(|library| library.statuses()).unwrap_or_default()
    }

    fn has_vectors(&self) -> bool {
        self.libraries.iter().any(|library| library.index.read().has_vectors())
    }

    /// Returns the passages relevant to `question`, grouped by article, best first and within `tokens`. `except` names
    /// an article to skip because it is already shown.
    pub async fn search(
        self: &Arc<Self>,
        gateway: &Gateway,
        question: Question,
        tokens: usize,
        except: Option<&str>,
    ) -> Vec<Excerpts> {
        let settings = &gateway.config.memory;
        let mut vectors = Vec::new();
        if settings.vectors && self.has_vectors() {
            let embedder = Embedder::new(&settings.embeddings);
            vectors = memory::embed_in_time(embedder, question.texts(), memory::PATIENCE).await.unwrap_or_default();
        }
        let (knowledge, except) = (self.clone(), except.map(String::from));
        let search = move || knowledge.with_view(|view| view.search(&question, &vectors, tokens, except.as_deref()));
        tokio::task::spawn_blocking(search).await.unwrap_or_default()
    }

    /// Embeds the passages, unless all the knowledge fits in a prompt anyway. Returns how many were embedded.
    pub async fn embed(&self, gateway: &Gateway, progress: &ProgressBar) -> Result<usize, Failure> {
        let mut embedded = 0;
        if gateway.config.memory.vectors && self.whole(gateway.config.prompt.knowledge).is_none() {
            for library in &self.libraries {
                embedded += library.embed(progress).await?;
            }
        }
        Ok(embedded)
    }
}
