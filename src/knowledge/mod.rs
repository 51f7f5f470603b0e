//! What a persona answers from: the files in `knowledge/`, the sites that are copied there, and the search over both.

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

/// Why these bytes would be of no use as the file `name`. What is made of them is kept for when they are.
pub async fn try_reading(gateway: &Gateway, persona: &Persona, name: &str, bytes: Vec<u8>) -> Result<(), String> {
    let name = name.to_owned();
    let reading = Library::of(gateway, persona).read(move || files::open_bytes(&name, bytes)).await?;
    if reading.text.is_empty() { Err("it holds no text".into()) } else { Ok(()) }
}

/// A persona's knowledge, with what it inherits, as far as some readers may be told it.
pub struct Knowledge {
    /// Its own first. A file there replaces the blueprint's of that name.
    libraries: Vec<Arc<Library>>,
    /// The folders that are limited to roles, and whether these readers have one.
    limits: Vec<Limit>,
}

struct Limit {
    /// In lower case.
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
    /// As far as it has been read, and for the operator, who may see all of it.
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

    /// With the latest edits, unless reading them takes longer than a reply can wait.
    pub async fn current(gateway: &Gateway, persona: &Persona) -> Self {
        let knowledge = Self::at_hand(gateway, persona);
        for library in &knowledge.libraries {
            library.catch_up().await;
        }
        knowledge
    }

    /// For a page, which shows what is still being read.
    pub async fn glance(gateway: &Gateway, persona: &Persona) -> Self {
        let current = tokio::time::timeout(GLANCE, Self::current(gateway, persona)).await;
        current.unwrap_or_else(|_| Self::at_hand(gateway, persona))
    }

    /// With every file read, however long that takes.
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

    /// A limited folder stays only if every reader has one of its roles. Each comes with whether they are proven.
    pub fn for_readers(mut self, readers: &[(Role, bool)]) -> Self {
        for limit in &mut self.limits {
            limit.is_met = readers.iter().all(|(role, is_proven)| limit.roles.include(*role, *is_proven));
        }
        self
    }

    /// Who may be told what this file says, if not anyone.
    pub fn roles_for(&self, name: &str) -> Vec<Roles> {
        let limits = self.limits.iter().filter(|limit| limit.roles != Roles::Anyone && limit.covers(name));
        limits.map(|limit| limit.roles).collect()
    }

    /// The folders that are limited, and hold nothing: perhaps they are misspelt.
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

    /// All of it, the first file first, if that is within `tokens`.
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

    /// The persona's own files, read or not.
    pub fn statuses(&self) -> Vec<Status> {
        self.libraries.first().map(|library| library.statuses()).unwrap_or_default()
    }

    fn has_vectors(&self) -> bool {
        self.libraries.iter().any(|library| library.index.read().has_vectors())
    }

    /// The passages that bear on `question`, by article, best first and within `tokens`. `except` is shown already.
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

    /// Gives each passage its vector, unless all of them fit in a prompt anyway. Says how many it has embedded.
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
