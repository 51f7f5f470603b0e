//! The arithmetic of Protege's embedded models: BERT for embeddings, and Llama for replies.
//!
//! It is a crate of its own so that it is fully optimised in every build, while the gateway is compiled for size.

mod attention;
mod bert;
mod bert_linear;
mod gguf;
mod int8;
mod llama;
mod llama_linear;
mod q8;
mod tensor;
mod weights;

pub use bert::{Bert, Config as BertConfig};
pub use bert_linear::Precision;
pub use llama::{Config as LlamaConfig, KvCache, Llama};
pub use weights::Weights;

fn add(sum: &mut [f32], term: &[f32]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += term);
}

/// Returns `count` numbers between -1 and 1 that show no pattern.
#[cfg(test)]
fn noise(count: usize, start: usize) -> Vec<f32> {
    (start..start + count).map(|at| ((at * at % 1009) as f32).sin()).collect()
}

/// Multiplies each row of `x` by each row of `weights`, in the plainest way.
#[cfg(test)]
fn plain_product(x: &[f32], weights: &[f32], width: usize) -> Vec<f32> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    x.chunks(width).flat_map(|x| weights.chunks(width).map(move |row| dot(x, row))).collect()
}

/// Returns the distance between two vectors, as a share of the second's length.
#[cfg(test)]
fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let error: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|x| x * x).sum::<f32>()).sqrt()
}
