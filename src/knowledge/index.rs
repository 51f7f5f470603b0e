//! An in-memory index of one folder's passages, with their terms and vectors. Files are added and removed one by one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Article;
use super::passages::{passages, without_targets};
use crate::persona::Stamp;
use crate::store::memory::{self, is_stop_word, words};

/// The hash of a word's stem.
pub type Term = u32;

/// A passage's number and a term's count in that passage, packed into four bytes because there are millions.
#[derive(Clone, Copy)]
pub struct Posting(u32);

impl Posting {
    const COUNT_BITS: u32 = 6;
    const MAX_COUNT: u32 = (1 << Self::COUNT_BITS) - 1;

    pub fn passage(self) -> usize {
        (self.0 >> Self::COUNT_BITS) as usize
    }

    pub fn count(self) -> u16 {
        (self.0 & Self::MAX_COUNT) as u16
    }
}

#[derive(Default)]
pub struct Index {
    pub files: BTreeMap<String, File>,
    /// The slots of a removed file stay here, emptied, until such slots are more than half of the list.
    pub passages: Vec<Passage>,
    /// For each term, the passages that contain it and how often.
    pub postings: HashMap<Term, Vec<Posting>>,
    unused: usize,
}

#[derive(Default)]
pub struct File {
    pub stamp: Option<Stamp>,
    /// The last version that could be read.
    pub article: Option<Arc<Article>>,
    pub passages: Range<usize>,
    /// Why the file, or its latest version, is not used.
    pub problem: Option<String>,
    pub is_partial: bool,
    /// True if the file has changed and has not been read yet.
    pub is_waiting: bool,
}

#[derive(Default)]
pub struct Passage {
    pub text: Box<str>,
    pub terms: Box<[Term]>,
    /// The packed embedding. `None` until the passage is embedded, and empty if the model rejects the text.
    pub vector: Option<Box<[u8]>>,
}

impl Passage {
    /// Returns the cache key of the passage's vector. It hashes only this text, so edits elsewhere in the file keep it.
    pub fn key(&self) -> u64 {
        u64::from_le_bytes(Sha256::digest(&*self.text).first_chunk().copied().unwrap_or_default())
    }
}

/// A cache of stems. Stemming is most of the cost of indexing, and most words recur.
#[derive(Default)]
pub struct Stems(HashMap<String, Option<Term>>);

impl Stems {
    pub fn terms(&mut self, text: &str) -> Box<[Term]> {
        let term = |word| {
            *self
                .0
                .entry(word)
                .or_insert_with_key(|word| (!is_stop_word(word)).then(|| memory::Term::word(word).short()))
        };
        // The terms are copied, because collecting in place would keep the far larger allocation of the words.
        words(&without_targets(text)).into_iter().filter_map(term).collect::<Vec<_>>().as_slice().into()
    }

    pub fn passages(&mut self, article: &Article) -> Vec<Passage> {
        let passage = |text: String| Passage { terms: self.terms(&text), text: text.as_str().into(), vector: None };
        passages(&article.name, &article.text).into_iter().map(passage).collect()
    }
}

impl Index {
    pub fn insert(&mut self, name: String, file: File, passages: Vec<Passage>) {
        self.remove(&name);
        let start = self.passages.len();
        for passage in passages {
            let number = self.passages.len();
            for term in &passage.terms {
                let postings = self.postings.entry(*term).or_default();
                match postings.last_mut() {
                    Some(last) if last.passage() == number => {
                        last.0 += u32::from(u32::from(last.count()) < Posting::MAX_COUNT)
                    }
                    _ => postings.push(Posting((number as u32) << Posting::COUNT_BITS | 1)),
                }
            }
            self.passages.push(passage);
        }
        self.files.insert(name, File { passages: start..self.passages.len(), ..file });
    }

    pub fn remove(&mut self, name: &str) {
        let Some(file) = self.files.remove(name) else { return };
        self.unused += file.passages.len();
        self.passages[file.passages].fill_with(Passage::default);
        if 2 * self.unused > self.passages.len() {
            let mut old = std::mem::take(self);
            for (name, file) in old.files {
                let passages = old.passages[file.passages.clone()].iter_mut().map(std::mem::take).collect();
                self.insert(name, file, passages);
            }
        }
    }

    pub fn passages_of(&self, name: &str) -> &[Passage] {
        self.files.get(name).map_or(&[], |file| &self.passages[file.passages.clone()])
    }

    pub fn has_vectors(&self) -> bool {
        self.passages.iter().any(|passage| passage.vector.is_some())
    }
}
