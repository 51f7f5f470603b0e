//! Ranks passages for a question by embedding similarity, keywords (BM25) and word pairs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::index::{Index, Passage, Stems, Term};
use super::{Article, Question};
use crate::model::estimate_tokens;
use crate::store::memory::{cosine, pack};

const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.4;
const PAIR_WEIGHT: f32 = 0.5;
/// The most that keywords add to the cosine score. `WEAK_WORDS` lowers that when even the best match is weak.
const WORDS_WEIGHT: f32 = 0.5;
const WEAK_WORDS: f32 = 10.0;
const SHORTLIST: usize = 100;
/// A passage is dropped if it scores below this fraction of the best score, or has a vector and scores below `FLOOR`.
const OF_THE_BEST: f32 = 0.55;
const FLOOR: f32 = 0.25;
/// This many articles contribute their best passage before any article contributes a second.
const FIRST_ARTICLES: usize = 3;
const PASSAGES_EACH: usize = 3;

pub struct Excerpts {
    pub article: Arc<Article>,
    pub score: f32,
    /// The passages, in the order in which they appear in the article.
    pub passages: Vec<String>,
}

/// Several indexes seen as one, without the files that are overridden or hidden from the readers.
pub struct View<'a> {
    pub indexes: Vec<&'a Index>,
    pub may_read: &'a dyn Fn(&str) -> bool,
}

struct Candidate<'a> {
    article: &'a Arc<Article>,
    passage: &'a Passage,
}

impl<'a> View<'a> {
    fn files(&self) -> impl Iterator<Item = (usize, &'a Arc<Article>, std::ops::Range<usize>)> {
        let all =
            self.indexes.iter().enumerate().flat_map(|(n, index)| index.files.values().map(move |file| (n, file)));
        let read = all.filter_map(|(n, file)| Some((n, file.article.as_ref()?, file.passages.clone())));
        read.filter(|(n, article, _)| {
            (self.may_read)(&article.name)
                && !self.indexes[..*n].iter().any(|own| own.files.contains_key(&article.name))
        })
    }

    pub fn articles(&self) -> impl Iterator<Item = &'a Arc<Article>> {
        self.files().map(|(_, article, _)| article)
    }

    pub fn article(&self, name: &str) -> Option<Arc<Article>> {
        self.indexes.iter().find_map(|index| index.files.get(name))?.article.clone().filter(|_| (self.may_read)(name))
    }

    /// Returns the best excerpts within `tokens`.
    /// `vectors` holds the embeddings of the question's texts, and may be empty.
    pub fn search(
        &self,
        question: &Question,
        vectors: &[Vec<f32>],
        tokens: usize,
        except: Option<&str>,
    ) -> Vec<Excerpts> {
        let (field, mut stems) = (Field::new(self, except), Stems::default());
        let total: f32 = question.parts.iter().filter(|part| part.is_embedded).map(|part| part.weight).sum();
        let parts: Vec<_> =
            question.parts.iter().map(|part| (stems.terms(&part.text), part.weight / total.max(1.0))).collect();
        let meaning = field.by_meaning(question, vectors, total);
        let mut by_words: Vec<_> = parts.iter().map(|(terms, _)| field.by_words(terms)).collect();
        let ranked = |by_words: &[Vec<f32>], among: &mut dyn Iterator<Item = usize>| {
            let best = |scores: &Vec<f32>| scores.iter().copied().fold(0.0, f32::max) + WEAK_WORDS;
            let weights: Vec<_> =
                by_words.iter().zip(&parts).map(|(scores, (_, weight))| weight / best(scores)).collect();
            let score = |n: usize| {
                let words: f32 = by_words.iter().zip(&weights).map(|(scores, weight)| scores[n] * weight).sum();
                // A passage that is not embedded yet uses its keyword score in place of the cosine.
                (n, meaning[n].unwrap_or(words) + WORDS_WEIGHT * words)
            };
            let mut all: Vec<_> = among.map(score).collect();
            let best_first = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
            if all.len() > SHORTLIST {
                all.select_nth_unstable_by(SHORTLIST, best_first);
                all.truncate(SHORTLIST);
            }
            all.sort_unstable_by(best_first);
            all
        };
        let shortlist: Vec<_> = ranked(&by_words, &mut (0..meaning.len())).into_iter().map(|(n, _)| n).collect();
        for (scores, (terms, _)) in by_words.iter_mut().zip(&parts) {
            field.add_pairs(terms, &shortlist, scores);
        }
        let mut ranked = ranked(&by_words, &mut shortlist.into_iter());
        let best = ranked.first().map_or(0.0, |(_, score)| *score);
        ranked.retain(|&(n, score)| score >= OF_THE_BEST * best && score > meaning[n].map_or(0.0, |_| FLOOR));
        field.choose(&ranked, tokens)
    }
}

/// The passages that take part in one search.
struct Field<'a> {
    candidates: Vec<Candidate<'a>>,
    /// For each index, maps a passage's number to its position in `candidates`.
    places: Vec<(&'a Index, Vec<Option<u32>>)>,
    /// For each candidate, the length normalisation term in BM25's denominator.
    damping: Vec<f32>,
}

impl<'a> Field<'a> {
    fn new(view: &View<'a>, except: Option<&str>) -> Self {
        let mut places: Vec<_> = view.indexes.iter().map(|index| (*index, vec![None; index.passages.len()])).collect();
        let mut candidates = Vec::new();
        for (n, article, passages) in view.files().filter(|(_, article, _)| Some(&*article.name) != except) {
            for number in passages {
                places[n].1[number] = Some(candidates.len() as u32);
                candidates.push(Candidate { article, passage: &view.indexes[n].passages[number] });
            }
        }
        let lengths = candidates.iter().map(|it| it.passage.terms.len() as f32);
        let mean = (lengths.clone().sum::<f32>() / candidates.len().max(1) as f32).max(1.0);
        let damping =
            lengths.map(|length| SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length / mean)).collect();
        Self { candidates, places, damping }
    }

    /// Returns each candidate's cosine score. The parts' vectors are averaged first, which gives the weighted mean of
    /// their cosines in one pass.
    fn by_meaning(&self, question: &Question, vectors: &[Vec<f32>], total_weight: f32) -> Vec<Option<f32>> {
        let mut mean = vec![0.0; vectors.first().map_or(0, Vec::len)];
        for (part, vector) in question.parts.iter().filter(|part| part.is_embedded).zip(vectors) {
            mean.iter_mut().zip(vector).for_each(|(sum, x)| *sum += x * part.weight / total_weight);
        }
        let packed = (!mean.is_empty()).then(|| pack(&mean));
        self.candidates.iter().map(|it| cosine(packed.as_ref()?, it.passage.vector.as_ref()?)).collect()
    }

    fn add(&self, found: &[(u32, u16)], weight: f32, scores: &mut [f32]) {
        let (all, having) = (self.candidates.len() as f32, found.len() as f32);
        let rarity = weight * (1.0 + (all - having + 0.5) / (having + 0.5)).ln();
        for &(n, count) in found {
            let count = f32::from(count);
            scores[n as usize] += rarity * count * (SATURATION + 1.0) / (count + self.damping[n as usize]);
        }
    }

    fn by_words(&self, terms: &[Term]) -> Vec<f32> {
        let (mut scores, mut found, mut seen) = (vec![0.0; self.candidates.len()], Vec::new(), HashSet::new());
        for term in terms.iter().filter(|term| seen.insert(**term)) {
            found.clear();
            for (index, places) in &self.places {
                let postings = index.postings.get(term).into_iter().flatten();
                found.extend(postings.filter_map(|it| Some((places[it.passage()]?, it.count()))));
            }
            self.add(&found, 1.0, &mut scores);
        }
        scores
    }

    /// Adds scores for word pairs. Pairs are not indexed, so their rarity is estimated from the shortlist, which holds
    /// most of their occurrences.
    fn add_pairs(&self, terms: &[Term], shortlist: &[usize], scores: &mut [f32]) {
        let mut found: HashMap<_, Vec<(u32, u16)>> = terms.windows(2).map(|pair| (pair, Vec::new())).collect();
        for &n in shortlist {
            for pair in self.candidates[n].passage.terms.windows(2) {
                let Some(found) = found.get_mut(pair) else { continue };
                match found.last_mut() {
                    Some((last, count)) if *last == n as u32 => *count = count.saturating_add(1),
                    _ => found.push((n as u32, 1)),
                }
            }
        }
        terms.windows(2).filter_map(|pair| found.remove(pair)).for_each(|found| self.add(&found, PAIR_WEIGHT, scores));
    }

    fn choose(&self, ranked: &[(usize, f32)], mut room: usize) -> Vec<Excerpts> {
        let mut seen = HashSet::new();
        let (firsts, others): (Vec<_>, Vec<_>) = ranked
            .iter()
            .partition(|(n, _)| seen.len() < FIRST_ARTICLES && seen.insert(&self.candidates[*n].article.name));
        let mut chosen: Vec<(&Arc<Article>, f32, Vec<usize>)> = Vec::new();
        for &(n, score) in firsts.into_iter().chain(others) {
            let Candidate { article, passage } = self.candidates[n];
            let known = chosen.iter().position(|(it, ..)| Arc::ptr_eq(it, article));
            let tags = known.map_or(article.tokens.saturating_sub(estimate_tokens(&article.text)), |_| 2);
            let has_enough = known.is_some_and(|at| chosen[at].2.len() >= PASSAGES_EACH && chosen.len() > 1);
            let Some(left) = room.checked_sub(tags + estimate_tokens(&passage.text)).filter(|_| !has_enough) else {
                continue;
            };
            room = left;
            match known {
                Some(at) => chosen[at].2.push(n),
                None => chosen.push((article, score, vec![n])),
            }
        }
        let excerpts = |(article, score, mut numbers): (&Arc<Article>, f32, Vec<usize>)| {
            numbers.sort_unstable();
            let passages = numbers.into_iter().map(|n| self.candidates[n].passage.text.to_string()).collect();
            Excerpts { article: article.clone(), score, passages }
        };
        chosen.into_iter().map(excerpts).collect()
    }
}
