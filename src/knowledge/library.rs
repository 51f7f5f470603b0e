//! Keeps one folder's index in sync with its files. All runs in a process share the index.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use indicatif::ProgressBar;
use parking_lot::{Mutex, RwLock};
use postal::retry::Failure;
use tokio::sync::{Notify, OnceCell};
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::Article;
use super::files::{self, Opened};
use super::index::{File, Index, Stems};
use super::passages::without_targets;
use crate::documents::Reading;
use crate::gateway::Gateway;
use crate::model::Embedder;
use crate::persona::{KNOWLEDGE_FOLDER, Persona, Stamp, files_under};
use crate::store::memory::pack;
use crate::store::{KnowledgeCache, Vectors};

/// A folder with at most this many files is rescanned before each run. Larger folders rely on the file watcher.
const FEW_FILES: usize = 32;
/// After this long, a run triggers a background rescan in case the watcher has missed a change.
const TRUSTED_FOR: Duration = Duration::from_secs(60);
/// How long runs wait for a refresh, counted from its start. After that they use the files read so far.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const FILES_AT_ONCE: usize = 200;
const PASSAGES_AT_ONCE: usize = 32;

/// Notified when files have been read, possibly for a run, and may need embedding.
pub static CHANGED: Notify = Notify::const_new();
static LIBRARIES: LazyLock<Mutex<HashMap<PathBuf, Arc<Library>>>> = LazyLock::new(Mutex::default);

pub struct Library {
    persona: String,
    folder: PathBuf,
    memory: PathBuf,
    embedder: Embedder,
    pub index: RwLock<Index>,
    cache: OnceCell<KnowledgeCache>,
    is_stale: AtomicBool,
    /// True if files have changed since the background task last checked.
    has_changed: AtomicBool,
    /// When the last refresh began, and whether it is still going.
    refresh: Mutex<Option<(Instant, bool)>>,
    refreshing: tokio::sync::Mutex<()>,
    embedding: tokio::sync::Mutex<()>,
}

/// The indexing status of one file.
pub struct Status {
    pub name: String,
    pub article: Option<Arc<Article>>,
    pub passages: usize,
    pub embedded: usize,
    pub is_partial: bool,
    pub is_waiting: bool,
    pub problem: Option<String>,
}

/// Marks the libraries that contain `path` as stale, or all libraries if the path is unknown.
pub fn mark_stale(path: Option<&Path>) {
    let libraries = LIBRARIES.lock();
    let mark = |library: &Arc<Library>| {
        library.is_stale.store(true, Ordering::SeqCst);
        library.has_changed.store(true, Ordering::SeqCst);
    };
    match path {
        Some(path) => path.ancestors().filter_map(|folder| libraries.get(folder)).for_each(mark),
        None => libraries.values().for_each(mark),
    }
}

pub fn forget_deleted() {
    LIBRARIES.lock().retain(|folder, _| folder.parent().is_some_and(Path::exists));
}

impl Library {
    pub fn of(gateway: &Gateway, persona: &Persona) -> Arc<Self> {
        let new = |folder: &PathBuf| {
            Arc::new(Self {
                persona: persona.id().into(),
                folder: folder.clone(),
                memory: gateway.workspace.memory(),
                embedder: Embedder::new(&gateway.config.memory.embeddings),
                index: RwLock::default(),
                cache: OnceCell::new(),
                is_stale: AtomicBool::new(true),
                has_changed: AtomicBool::new(true),
                refresh: Mutex::default(),
                refreshing: Default::default(),
                embedding: Default::default(),
            })
        };
        LIBRARIES.lock().entry(persona.folder.join(KNOWLEDGE_FOLDER)).or_insert_with_key(new).clone()
    }

    /// Returns and clears the change flag. An unused folder with at most one file is left for its first run to index,
    /// since a gateway may have thousands of such personas.
    pub fn take_change(&self) -> bool {
        let is_in_use = || self.refresh.lock().is_some() || files_under(&self.folder).len() > 1;
        self.has_changed.swap(false, Ordering::SeqCst) && is_in_use()
    }

    fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::SeqCst)
    }

    /// Returns the cache, creating it only if `is_needed`.
    /// Without it, each process converts and embeds the files again.
    async fn cache(&self, is_needed: bool) -> Option<&KnowledgeCache> {
        if !is_needed && self.cache.get().is_none() && !KnowledgeCache::exists(&self.memory) {
            return None;
        }
        let opened = self.cache.get_or_try_init(async || KnowledgeCache::shared(&self.memory)).await;
        opened.inspect_err(|error| tracing::warn!(%error, "cannot use knowledge.db, which is safe to delete")).ok()
    }

    /// Waits up to `LONGEST_WAIT` for earlier edits to be indexed. Concurrent callers share one refresh.
    pub async fn catch_up(self: &Arc<Self>) {
        let last = *self.refresh.lock();
        let is_going = last.is_some_and(|(_, is_going)| is_going);
        let is_small = self.index.read().files.len() <= FEW_FILES;
        let is_urgent = self.is_stale() || is_going || is_small;
        if is_small && !is_going || !is_urgent && last.is_none_or(|(began, _)| began.elapsed() > TRUSTED_FOR) {
            self.is_stale.store(true, Ordering::SeqCst);
        } else if !is_urgent {
            return;
        }
        let library = self.clone();
        let refreshed = tokio::spawn(async move { library.refresh_if_stale(&ProgressBar::hidden()).await });
        if is_urgent {
            let began = last.filter(|_| is_going).map_or_else(Instant::now, |(began, _)| began);
            let _ = tokio::time::timeout_at(began + LONGEST_WAIT, refreshed).await;
        }
    }

    pub async fn refresh(self: &Arc<Self>, progress: &ProgressBar) {
        self.is_stale.store(true, Ordering::SeqCst);
        // The refresh runs in its own task, so that a cancelled request does not leave it half done.
        let (library, progress) = (self.clone(), progress.clone());
        let _ = tokio::spawn(async move { library.refresh_if_stale(&progress).await }).await;
    }

    pub async fn refresh_if_stale(self: &Arc<Self>, progress: &ProgressBar) {
        let _turn = self.refreshing.lock().await;
        if !self.is_stale() {
            return;
        }
        let began = Instant::now();
        let is_first = self.refresh.lock().replace((began, true)).is_none();
        let mut to_convert = self.read_plain_files(is_first, progress).await;
        while let Some((name, stamp)) = to_convert.pop() {
            let (path, file_name) = (self.folder.join(&name), name.clone());
            let reading = self.read(move || files::open(&path, &file_name)).await;
            self.take_in(vec![(name, stamp, reading)]).await;
            progress.inc(1);
            // New edits and deletions are handled first, so that they do not wait behind many slow conversions.
            if self.is_stale() && !to_convert.is_empty() {
                to_convert = self.read_plain_files(false, progress).await;
            }
        }
        *self.refresh.lock() = Some((began, false));
    }

    pub async fn read(
        &self,
        open: impl FnOnce() -> Result<Opened, String> + Send + 'static,
    ) -> Result<Reading, String> {
        match spawn_blocking(open).await.map_err(|error| error.to_string())?? {
            Opened::ToConvert(file) => files::convert(self.cache(true).await, &self.persona, file).await,
            Opened::Read(reading) => Ok(reading),
        }
    }

    /// Drops deleted files, reads changed files that need no conversion, and returns those that do.
    async fn read_plain_files(self: &Arc<Self>, is_first: bool, progress: &ProgressBar) -> Vec<(String, Stamp)> {
        let library = self.clone();
        self.is_stale.store(false, Ordering::SeqCst);
        let Ok((changed, has_lost)) = spawn_blocking(move || library.look_over()).await else { return Vec::new() };
        if (has_lost || is_first)
            && let Some(cache) = self.cache(false).await
        {
            let names = self.index.read().files.keys().cloned().collect();
            let _ = cache.keep_only(&self.persona, names).await;
        }
        progress.set_length(progress.position() + changed.len() as u64);
        let mut to_convert = Vec::new();
        for batch in changed.chunks(FILES_AT_ONCE) {
            let (folder, batch) = (self.folder.clone(), batch.to_vec());
            let open = move |(name, stamp): (String, Stamp)| match files::open(&folder.join(&name), &name) {
                Ok(Opened::ToConvert(_)) => Err((name, stamp)),
                Ok(Opened::Read(reading)) => Ok((name, stamp, Ok(reading))),
                Err(why) => Ok((name, stamp, Err(why))),
            };
            let opened =
                spawn_blocking(move || batch.into_iter().map(open).collect::<Vec<_>>()).await.unwrap_or_default();
            let read: Vec<_> = opened.into_iter().filter_map(|it| it.map_err(|it| to_convert.push(it)).ok()).collect();
            progress.inc(read.len() as u64);
            self.take_in(read).await;
        }
        to_convert.reverse();
        to_convert
    }

    /// Rescans the folder. Returns the changed files, and whether any file was deleted.
    fn look_over(&self) -> (Vec<(String, Stamp)>, bool) {
        let stamped =
            |path: PathBuf| Some((path.strip_prefix(&self.folder).ok()?.to_str()?.to_owned(), Stamp::of(&path)?));
        let mut found: Vec<_> = files_under(&self.folder).into_iter().filter_map(stamped).collect();
        let names: BTreeSet<_> = found.iter().map(|(name, _)| name).collect();
        let gone: Vec<_> = self.index.read().files.keys().filter(|name| !names.contains(name)).cloned().collect();
        let mut index = self.index.write();
        gone.iter().for_each(|name| index.remove(name));
        found.retain(|(name, stamp)| {
            let file = index.files.entry(name.clone()).or_default();
            file.is_waiting = file.stamp != Some(*stamp);
            file.is_waiting
        });
        (found, !gone.is_empty())
    }

    async fn take_in(self: &Arc<Self>, read: Vec<(String, Stamp, Result<Reading, String>)>) {
        let names = read.iter().map(|(name, ..)| name.clone()).collect();
        let known = match self.cache(false).await {
            Some(cache) => cache.vectors(&self.persona, &self.embedder.model_id(), names).await.unwrap_or_default(),
            None => Vectors::new(),
        };
        let (library, mut stems) = (self.clone(), Stems::default());
        let insert = move |(name, stamp, reading): (String, Stamp, Result<Reading, String>)| match reading {
            Ok(Reading { text, is_partial, .. }) => {
                let article = Some(Arc::new(Article::new(name.clone(), &text))).filter(|it| !it.text.is_empty());
                let mut passages = article.iter().flat_map(|article| stems.passages(article)).collect::<Vec<_>>();
                if !known.is_empty() {
                    passages.iter_mut().for_each(|passage| passage.vector = known.get(&passage.key()).cloned());
                }
                let file = File { stamp: Some(stamp), article, is_partial, ..File::default() };
                library.index.write().insert(name, file, passages);
            }
            Err(why) => {
                tracing::warn!(persona = library.persona, file = name, why, "cannot read a file of knowledge");
                let mut index = library.index.write();
                let file = index.files.entry(name).or_default();
                (file.stamp, file.problem, file.is_waiting) = (Some(stamp), Some(why), false);
            }
        };
        let _ = spawn_blocking(move || read.into_iter().for_each(insert)).await;
        self.has_changed.store(true, Ordering::SeqCst);
        CHANGED.notify_one();
    }

    /// Embeds the passages that lack a vector, and returns how many there were.
    pub async fn embed(&self, progress: &ProgressBar) -> Result<usize, Failure> {
        let (_turn, model) = (self.embedding.lock().await, self.embedder.model_id());
        let mut lacking = Vec::new();
        {
            let index = self.index.read();
            for name in index.files.keys() {
                let passages = index.passages_of(name).iter().enumerate();
                lacking
                    .extend(passages.filter(|(_, it)| it.vector.is_none()).map(|(n, it)| (name.clone(), n, it.key())));
            }
        }
        progress.set_position(0);
        progress.set_length(lacking.len() as u64);
        for batch in lacking.chunks(PASSAGES_AT_ONCE) {
            // The file may have changed in the meantime,
            // so the passage's key is checked here and again after embedding.
            let still_there = |place: &'_ (String, usize, u64)| {
                let index = self.index.read();
                let passage = index.passages_of(&place.0).get(place.1).filter(|it| it.key() == place.2)?;
                Some((place.clone(), without_targets(&passage.text).into_owned()))
            };
            let (places, texts): (Vec<_>, Vec<_>) = batch.iter().filter_map(still_there).unzip();
            let vectors = crate::memory::embed_all(&self.embedder, texts).await?;
            let mut rows = Vec::new();
            for ((name, n, key), vector) in places.into_iter().zip(vectors) {
                let index = &mut *self.index.write();
                let number = index.files.get(&name).and_then(|file| file.passages.clone().nth(n));
                let Some(passage) = number.map(|it| &mut index.passages[it]).filter(|it| it.key() == key) else {
                    continue;
                };
                rows.push((name, key, passage.vector.insert(pack(&vector).into()).clone()));
            }
            if let Some(cache) = self.cache(true).await {
                let names: BTreeSet<_> = rows.iter().map(|(name, ..)| name.clone()).collect();
                let is_done = |name: &String| self.index.read().passages_of(name).iter().all(|it| it.vector.is_some());
                let keys =
                    |name: String| (self.index.read().passages_of(&name).iter().map(|it| it.key()).collect(), name);
                let finished = names.into_iter().filter(is_done).map(keys).collect();
                cache.keep_vectors(&self.persona, &model, rows, finished).await.map_err(Failure::temporary)?;
            }
            progress.inc(batch.len() as u64);
        }
        Ok(lacking.len())
    }

    pub fn statuses(&self) -> Vec<Status> {
        let index = self.index.read();
        let status = |(name, file): (&String, &File)| Status {
            name: name.clone(),
            article: file.article.clone(),
            passages: file.passages.len(),
            embedded: index.passages_of(name).iter().filter(|passage| passage.vector.is_some()).count(),
            is_partial: file.is_partial,
            is_waiting: file.is_waiting,
            problem: file.problem.clone(),
        };
        index.files.iter().map(status).collect()
    }
}
