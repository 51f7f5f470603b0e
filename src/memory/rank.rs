//! Combines the signals for each candidate memory into one score. All statistics come from the candidates alone, so
//! other people's memories cannot affect the ranking.

use std::collections::HashMap;

use super::query::Period;
use crate::store::memory::{Candidate, MemoryId, Postings, SURE};

/// BM25's parameters `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_DISCOUNT: f32 = 0.5;

/// The shares of an episode's score that go to the episode before it and the two after it. Neighbours get a share
/// because an answer seldom repeats the words of its question.
const KEYWORD_SHARES: [f32; 3] = [0.2, 0.4, 0.25];
const MEANING_SHARES: [f32; 3] = [0.15, 0.3, 0.0];

/// The weights of the other signals, relative to 1 for the best keyword match.
const MEANING: f32 = 0.8;
const NAMED_VOICE: f32 = 0.8;
const NAMED_PERIOD: f32 = 1.0;
const DETAIL: f32 = 0.1;
const FULL_LINE_WORDS: f32 = 30.0;
/// The factor applied to the score of a memory that may not be its owner's words.
const DOUBT: f32 = 0.8;
/// The weights of the best score in the same conversation, and of the best score one hop away in the graph.
const SAME_CONVERSATION: f32 = 0.2;
const ONE_HOP: f32 = 0.5;

/// Texts with a lower cosine similarity than this count as unrelated.
const UNRELATED: f32 = 0.1;

pub struct Evidence {
    /// For each of the query's keywords, the memories that contain it.
    pub keywords: Vec<Postings>,
    /// For each keyword, the episodes whose speaker has that name.
    pub voices: Vec<Postings>,
    pub period: Option<Period>,
}

/// Returns the best `limit` of `candidates`, which must be sorted by id. The newer memory wins a tie.
pub fn rank(candidates: &[Candidate], evidence: &Evidence, limit: usize) -> Vec<(MemoryId, f32)> {
    let shelf = Shelf::new(candidates);
    let (keywords, meaning) = (shelf.keywords(evidence), shelf.meaning());
    let direct: Vec<f32> =
        keywords.iter().zip(meaning).map(|(keywords, meaning)| keywords + MEANING * meaning).collect();
    let (in_conversation, at_node) = (shelf.best_in_conversation(&direct), shelf.best_at_node(&direct));
    let linked =
        |at: usize| direct[at] + SAME_CONVERSATION * in_conversation[at] + ONE_HOP * (at_node[at] - direct[at]);
    let mut scores: Vec<f32> = (0..candidates.len()).map(linked).collect();
    for (at, _) in evidence.voices.iter().flat_map(|lines| shelf.locate(lines)).collect::<HashMap<_, _>>() {
        scores[at] += NAMED_VOICE;
    }

    let score = |(candidate, mut score): (&Candidate, f32)| {
        let closeness = evidence.period.and_then(|period| period.closeness(candidate.at));
        score += NAMED_PERIOD * closeness.filter(|closeness| *closeness > 0.01).unwrap_or(0.0);
        // Short episodes tend to be small talk. Facts are short too, so they count as a full line instead.
        let words = if candidate.conversation.is_some() { candidate.words as f32 } else { FULL_LINE_WORDS };
        let detail = DETAIL * words.min(2.0 * FULL_LINE_WORDS).ln_1p();
        let trust = if candidate.confidence < SURE { DOUBT } else { 1.0 };
        (score > 0.0).then_some((candidate.id, (score + detail) * trust))
    };
    let mut ranked: Vec<_> = candidates.iter().zip(scores).filter_map(score).collect();
    let best_first = |a: &(MemoryId, f32), b: &(MemoryId, f32)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
    if limit < ranked.len() {
        ranked.select_nth_unstable_by(limit, best_first);
        ranked.truncate(limit);
    }
    ranked.sort_unstable_by(best_first);
    ranked
}

struct Shelf<'a> {
    candidates: &'a [Candidate],
    /// The candidates' ids in an array of their own, which makes a binary search several times as fast.
    ids: Vec<MemoryId>,
    /// For each candidate, the positions of the episode before it and of the two after it.
    neighbours: Vec<[Option<u32>; 3]>,
}

impl<'a> Shelf<'a> {
    fn new(candidates: &'a [Candidate]) -> Self {
        let (mut neighbours, mut latest) =
            (vec![[None; 3]; candidates.len()], HashMap::with_capacity(candidates.len()));
        for (at, candidate) in (0..).zip(candidates) {
            let Some(before) = candidate.conversation.as_ref().and_then(|key| latest.insert(key, at)) else { continue };
            (neighbours[at as usize][0], neighbours[before as usize][1]) = (Some(before), Some(at));
            if let Some(earlier) = neighbours[before as usize][0] {
                neighbours[earlier as usize][2] = Some(at);
            }
        }
        Self { candidates, ids: candidates.iter().map(|candidate| candidate.id).collect(), neighbours }
    }

    fn locate(&self, postings: &Postings) -> impl Iterator<Item = (usize, u32)> {
        postings.iter().filter_map(|(id, count)| Some((self.ids.binary_search(id).ok()?, *count)))
    }

    /// Yields `amount` for the candidate `at`, and a share of it for each of its neighbours.
    fn spread(&self, at: usize, amount: f32, shares: [f32; 3]) -> impl Iterator<Item = (usize, f32)> {
        let around = self.neighbours[at].into_iter().zip(shares);
        around.filter_map(move |(other, share)| Some((other? as usize, amount * share))).chain([(at, amount)])
    }

    /// Returns normalised BM25 scores. Each occurrence of a word also counts in part for the neighbouring episodes.
    fn keywords(&self, evidence: &Evidence) -> Vec<f32> {
        let count = self.candidates.len() as f32;
        let usual_length = self.candidates.iter().map(|candidate| candidate.words as f32).sum::<f32>() / count;
        let mut scores = vec![0.0; self.candidates.len()];
        let mut frequencies = vec![0.0; self.candidates.len()];
        // Skip keywords that are a speaker's name: it appears in lines addressed to them, not in lines about them.
        for (postings, _) in evidence.keywords.iter().zip(&evidence.voices).filter(|(_, lines)| lines.is_empty()) {
            let holders = postings.len() as f32;
            let rarity = ((count - holders + 0.5).max(0.5) / (holders + 0.5)).ln_1p();
            for (at, times) in self.locate(postings) {
                let length = 1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * self.candidates[at].words as f32 / usual_length;
                for (at, amount) in self.spread(at, times as f32 / length, KEYWORD_SHARES) {
                    frequencies[at] += amount;
                }
            }
            for (score, frequency) in scores.iter_mut().zip(&mut frequencies) {
                *score += rarity * *frequency / (*frequency + SATURATION);
                *frequency = 0.0;
            }
        }
        let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        scores.iter().map(|score| score / best).collect()
    }

    /// Returns normalised scores for how far each candidate's cosine similarity is above the mean.
    fn meaning(&self) -> Vec<f32> {
        let known = || self.candidates.iter().filter_map(|candidate| candidate.similarity);
        // Pull the mean towards `UNRELATED`: with few candidates it is unreliable, as all of them may be relevant.
        let floor = ((known().sum::<f32>() + 10.0 * UNRELATED) / (known().count() + 10) as f32).max(UNRELATED);
        let mut scores = vec![0.0; self.candidates.len()];
        for (at, candidate) in self.candidates.iter().enumerate() {
            let excess = candidate.similarity.map_or(0.0, |cosine| (cosine - floor).max(0.0));
            self.spread(at, excess, MEANING_SHARES).for_each(|(at, amount)| scores[at] += amount);
        }
        // Divide by at least 0.2, so that a best match that is barely related does not get the full weight.
        let best = scores.iter().copied().fold(0.2, f32::max);
        scores.iter().map(|score| score / best).collect()
    }

    /// Returns, for each candidate, the best score in its conversation.
    fn best_in_conversation(&self, scores: &[f32]) -> Vec<f32> {
        // Propagate the maximum forwards along each conversation, and then backwards.
        let mut best = scores.to_vec();
        let forwards = (0..best.len()).map(|at| (at, self.neighbours[at][0]));
        let backwards = (0..best.len()).rev().map(|at| (at, self.neighbours[at][1]));
        for (at, other) in forwards.chain(backwards) {
            best[at] = best[at].max(best[other.map_or(at, |other| other as usize)]);
        }
        best
    }

    /// Returns, for each candidate, the best score among itself and the edges that share a node with it.
    fn best_at_node(&self, scores: &[f32]) -> Vec<f32> {
        let scored = || self.candidates.iter().map(|candidate| candidate.nodes.iter().flatten()).zip(scores);
        let mut best = HashMap::<&String, f32>::new();
        for (keys, score) in scored() {
            keys.for_each(|key| _ = best.entry(key).and_modify(|best| *best = best.max(*score)).or_insert(*score));
        }
        scored().map(|(keys, own)| keys.map(|key| best[key]).fold(*own, f32::max)).collect()
    }
}
