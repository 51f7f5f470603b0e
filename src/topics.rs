//! Decides whether a message is about a topic that the operator has described, for rules and procedures.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::config::Memory;
use crate::memory::{PATIENCE, embed_in_time};
use crate::model::Embedder;
use crate::store::memory::{Term, is_stop_word, words};

/// Cosine similarity thresholds. `ALIKE` is enough by itself, and `RELATED` is enough if a word is also shared.
const ALIKE: f32 = 0.40;
const RELATED: f32 = 0.25;
/// Words that occur in any topic's description, and so do not distinguish topics.
const FILLERS: &str = "customer sender writer someone somebody anyone person people ask asks asking want wants wanting \
    say says write writes mail email message question request requests mention mentions procedure use applies apply";
const READ_CHARS: usize = 100_000;
const EMBEDDED_CHARS: usize = 600;

type Vectors = LruCache<(String, String), Arc<[f32]>>;
static TOPICS: LazyLock<Mutex<Vectors>> =
    LazyLock::new(|| LruCache::new(const { NonZeroUsize::new(512).unwrap() }).into());

/// A message's subject and text, prepared for matching. It is embedded only if a topic needs that.
pub struct Wording<'a> {
    settings: &'a Memory,
    beginning: String,
    terms: Vec<Term>,
    vector: OnceCell<Option<Vec<f32>>>,
}

impl<'a> Wording<'a> {
    pub fn new(settings: &'a Memory, text: &str) -> Self {
        let [read, beginning] = [READ_CHARS, EMBEDDED_CHARS].map(|chars| text.chars().take(chars).collect::<String>());
        Self { settings, beginning, terms: terms(&read), vector: OnceCell::new() }
    }

    /// Returns whether the message contains `phrase`, ignoring case and English inflection.
    pub fn has_phrase(&self, phrase: &str) -> bool {
        let phrase = terms(phrase);
        !phrase.is_empty() && self.terms.windows(phrase.len()).any(|window| window == phrase)
    }

    /// Returns how well the message fits `topic`, or `None` if it does not.
    /// Without embeddings, only shared words count.
    pub async fn fit(&self, topic: &str) -> Option<f32> {
        let is_telling = |word: &&String| !is_stop_word(word) && !FILLERS.split(' ').any(|filler| filler == *word);
        let wanted: HashSet<_> = words(topic).iter().filter(is_telling).map(|word| Term::word(word)).collect();
        let share = wanted.iter().filter(|term| self.terms.contains(term)).count() as f32 / wanted.len().max(1) as f32;
        let likeness = self.likeness(topic).await;
        let fits = share >= 0.5 || likeness.map_or(share > 0.0, |it| it >= if share > 0.0 { RELATED } else { ALIKE });
        fits.then_some(share + likeness.unwrap_or_default())
    }

    async fn likeness(&self, topic: &str) -> Option<f32> {
        let embedder = self.settings.vectors.then(|| Embedder::new(&self.settings.embeddings))?;
        let embed = async |text: &str| embed_in_time(embedder.clone(), vec![text.into()], PATIENCE).await?.pop();
        let own = self.vector.get_or_init(|| embed(&self.beginning)).await.as_ref()?;
        let key = (embedder.model_id(), topic.to_owned());
        let known = TOPICS.lock().get(&key).cloned();
        let other = match known {
            Some(vector) => vector,
            None => Arc::from(embed(topic).await?),
        };
        TOPICS.lock().put(key, other.clone());
        Some(own.iter().zip(&*other).map(|(a, b)| a * b).sum())
    }
}

fn terms(text: &str) -> Vec<Term> {
    words(text).iter().map(|word| Term::word(word)).collect()
}
