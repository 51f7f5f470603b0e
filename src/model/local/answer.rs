//! How a small embedded model replies: find the passage, restate it, quote it, or admit to not knowing.

use std::num::NonZeroUsize;
use std::sync::Once;

use anyhow::Result;
use lru::LruCache;
use tokio::sync::Mutex;

use super::catalog::{self, Source, WRITERS};
use super::questions::{Question, questions};
use super::{encoder, evidence, writer};
use crate::model::{ENCODER, Grounding, Response, Settings, Usage, passages};

/// Cosine similarity thresholds: above `SURE` a passage answers the question, and above `CLOSE` it may.
const SURE: f32 = 0.55;
const CLOSE: f32 = 0.35;
const MAX_PASSAGES: usize = 2000;
const CACHED_VECTORS: NonZeroUsize = NonZeroUsize::new(8 * MAX_PASSAGES).expect("not zero");
const MAX_ANSWER_TOKENS: u32 = 64;

const NOTHING_ASKED: &str = "Thank you for your message. Ask me a question, and I will look it up.";
const UNKNOWN: &str = "I'm sorry, I don't know the answer to that.";
const UNSURE: &str = "I don't know for sure. This is the closest that I found";

pub struct Answerer {
    vectors: Mutex<LruCache<(String, String), Vec<f32>>>,
    introduced: Once,
}

impl Default for Answerer {
    fn default() -> Self {
        // `LruCache::new` would allocate the full capacity up front, even in gateways that never use it.
        let mut vectors = LruCache::unbounded();
        vectors.resize(CACHED_VECTORS);
        Self { vectors: Mutex::new(vectors), introduced: Once::new() }
    }
}

struct Passage<'a> {
    source: &'a str,
    /// Empty if the passage has no heading.
    heading: String,
    body: String,
}

impl Answerer {
    pub async fn prepare(&self, name: &str) -> Result<()> {
        let source = catalog::find(name, &WRITERS)?;
        let is_large = super::conversation::trained_context(name)?.is_some();
        self.introduced.call_once(|| {
            match is_large {
                true => eprintln!("Replies come from {name}, which uses no tools and can take minutes for each."),
                false => eprintln!("Replies come from {name}, a demo-sized model that only answers from knowledge/."),
            }
            eprintln!("For a better one, set provider under [model] in protege.toml (see docs/models.md).");
        });
        if let Source::Hub(model) = source {
            let folder = model.folder()?;
            if !folder.join(writer::CONVERTED).exists() {
                eprintln!("Downloading it once ({} MB) to {}", model.weights.bytes / 1_000_000, folder.display());
            }
            writer::fetch(model).await?;
        }
        if is_large { Ok(()) } else { encoder::fetch(&encoder_for(name)?).await.map(drop) }
    }

    pub async fn answer(&self, settings: &Settings, grounding: &Grounding) -> Result<Response> {
        let (name, passages) = (settings.model_name(), split(grounding));
        let limit = settings.max_output_tokens.unwrap_or(MAX_ANSWER_TOKENS).min(MAX_ANSWER_TOKENS);
        let (mut paragraphs, mut quoted, mut missed, mut usage) = (Vec::new(), Vec::new(), false, Usage::default());
        for question in questions(&grounding.question) {
            let Some((index, cosine)) = self.nearest(&encoder_for(name)?, &question, &passages).await? else {
                missed = true;
                continue;
            };
            if quoted.contains(&index) {
                continue;
            }
            quoted.push(index);
            let passage = &passages[index];
            if cosine < SURE {
                paragraphs.push(format!("{UNSURE}, in {}:\n\n{}", passage.source, passage.quote()));
                continue;
            }
            let (written, used) = writer::write(name, prompt(&question, passage), limit).await?;
            usage = Usage { input: usage.input + used.input, output: usage.output + used.output };
            let restated = evidence::supported(&written, &passage.body);
            paragraphs.push(format!("{restated}\n\nFrom {}:\n\n{}", passage.source, passage.quote()).trim().into());
        }
        if paragraphs.is_empty() {
            paragraphs.push(if missed { UNKNOWN } else { NOTHING_ASKED }.into());
        } else if missed {
            paragraphs.push("I don't know the answer to the rest of your message.".into());
        }
        Ok(Response { text: paragraphs.join("\n\n"), calls: Vec::new(), usage })
    }

    /// Returns the index and cosine of the best passage, if it reaches `CLOSE`. Headings are also compared on their
    /// own, because a FAQ's heading often matches the question better than its text does.
    async fn nearest(
        &self,
        encoder: &str,
        question: &Question,
        passages: &[Passage<'_>],
    ) -> Result<Option<(usize, f32)>> {
        if passages.is_empty() {
            return Ok(None);
        }
        let mut views = Vec::new();
        for (index, Passage { heading, body, .. }) in passages.iter().enumerate() {
            let texts = [format!("{heading}\n{body}"), heading.clone()].into_iter().filter(|text| !text.is_empty());
            views.extend(texts.map(|text| (index, (encoder.to_owned(), text))));
        }
        let searches = encoder::embed(encoder, question.searches.clone()).await?;
        let mut vectors = self.vectors.lock().await;
        let new: Vec<_> = views.iter().map(|(_, key)| key).filter(|key| vectors.get(*key).is_none()).collect();
        let embedded = encoder::embed(encoder, new.iter().map(|(_, text)| text.clone()).collect()).await?;
        for (key, vector) in new.into_iter().zip(embedded) {
            vectors.put(key.clone(), vector);
        }
        let known = views.iter().filter_map(|(index, key)| Some((*index, vectors.peek(key)?)));
        let cosines = known.flat_map(|(index, vector)| searches.iter().map(move |search| (index, dot(search, vector))));
        Ok(cosines.min_by(|a, b| b.1.total_cmp(&a.1)).filter(|(_, cosine)| *cosine >= CLOSE))
    }
}

impl Passage<'_> {
    fn quote(&self) -> String {
        let heading = if self.heading.is_empty() { String::new() } else { format!("**{}**\n\n", self.heading) };
        let lines: Vec<_> = heading.lines().chain(self.body.lines()).map(|line| format!("> {line}")).collect();
        lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
    }
}

fn split(grounding: &Grounding) -> Vec<Passage<'_>> {
    let texts = grounding.documents.iter().flat_map(|doc| passages(&doc.text).into_iter().map(move |text| (doc, text)));
    let parts = texts.take(MAX_PASSAGES).map(|(document, text)| {
        let (heading, body) = text.split_once('\n').filter(|_| text.starts_with('#')).unwrap_or(("", &text));
        Passage { source: &document.name, heading: heading.trim_matches(['#', ' ']).into(), body: body.into() }
    });
    parts.collect()
}

/// Returns the embedding model to use. For offline machines, a model's folder may include MiniLM in `embeddings/`.
fn encoder_for(writer: &str) -> Result<String> {
    Ok(match catalog::find(writer, &WRITERS)? {
        Source::Folder(folder) if folder.join("embeddings").is_dir() => folder.join("embeddings").display().to_string(),
        _ => ENCODER.into(),
    })
}

/// Builds the prompt. Prefilling the start of the answer makes the model stick to the passage far more often.
fn prompt(question: &Question, passage: &Passage) -> String {
    format!(
        "<|im_start|>system\nAnswer with the exact words of the FAQ.<|im_end|>\n\
         <|im_start|>user\nFAQ: {}\n\nQuestion: {}<|im_end|>\n\
         <|im_start|>assistant\nAccording to our FAQ,",
        passage.body, question.text
    )
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
