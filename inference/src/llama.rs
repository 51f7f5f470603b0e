//! The Llama architecture on 8-bit weights, for one sequence.

use anyhow::{Context, Result, ensure};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Silu, SumSquare};
use serde::Deserialize;

use crate::add;
use crate::attention::{Heads, Mask, attend};
use crate::llama_linear::Linear;
use crate::weights::Weights;

/// The model's `config.json`.
#[derive(Deserialize)]
#[non_exhaustive]
pub struct Config {
    model_type: String,
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
    rope_scaling: Option<serde::de::IgnoredAny>,
}

impl Config {
    fn head_width(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }

    /// Returns how many numbers a token's keys take in one layer. Its values take as many.
    fn key_width(&self) -> usize {
        self.head_width() * self.num_key_value_heads
    }
}

#[non_exhaustive]
pub struct Llama {
    config: Config,
    words: Linear,
    layers: Vec<Layer>,
    norm: Vec<f32>,
    /// Small models have no output layer, and use the word embeddings for it.
    head: Option<Linear>,
}

struct Layer {
    attention_norm: Vec<f32>,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    feed_norm: Vec<f32>,
    gate: Linear,
    up: Linear,
    down: Linear,
}

/// Each layer's keys and values for the tokens that have been read so far.
#[derive(Default)]
#[non_exhaustive]
pub struct KvCache {
    tokens: usize,
    layers: Vec<[Vec<f32>; 2]>,
}

impl KvCache {
    /// Forgets all but the first `tokens`.
    pub fn truncate(&mut self, tokens: usize) {
        self.tokens = self.tokens.min(tokens);
    }
}

impl Llama {
    /// `weights` must be [quantised](Weights::quantised).
    pub fn new(config: Config, weights: &Weights) -> Result<Self> {
        let (width, wide, heads) = (config.hidden_size, config.intermediate_size, config.num_attention_heads);
        ensure!(
            config.model_type == "llama"
                && config.rope_scaling.is_none()
                && (1..=heads).contains(&config.num_key_value_heads)
                && width.is_multiple_of(2 * heads),
            "only plain Llama models such as SmolLM2 run embedded; serve this one with Ollama or llama-server"
        );
        let norm =
            |name: &str| weights.get(&format!("model.{name}.weight"), &[width]).map(|it| it.floats().into_owned());
        let layer = |index| {
            let linear = |name, outputs, inputs| {
                Linear::new(weights, &format!("model.layers.{index}.{name}_proj.weight"), outputs, inputs)
            };
            Ok(Layer {
                attention_norm: norm(&format!("layers.{index}.input_layernorm"))?,
                query: linear("self_attn.q", width, width)?,
                key: linear("self_attn.k", config.key_width(), width)?,
                value: linear("self_attn.v", config.key_width(), width)?,
                output: linear("self_attn.o", width, width)?,
                feed_norm: norm(&format!("layers.{index}.post_attention_layernorm"))?,
                gate: linear("mlp.gate", wide, width)?,
                up: linear("mlp.up", wide, width)?,
                down: linear("mlp.down", width, wide)?,
            })
        };
        let vocabulary = |name| Linear::new(weights, name, config.vocab_size, width);
        Ok(Self {
            words: vocabulary("model.embed_tokens.weight")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            norm: norm("norm")?,
            head: weights.has("lm_head.weight").then(|| vocabulary("lm_head.weight")).transpose()?,
            config,
        })
    }

    /// Reads more tokens, and returns the likeliest next one.
    pub fn next(&self, tokens: &[u32], cache: &mut KvCache) -> Result<u32> {
        ensure!(!tokens.is_empty(), "the prompt is empty");
        let rotations = self.rotations(cache.tokens, tokens.len());
        let embeddings = tokens.iter().map(|token| self.words.matrix.row(*token as usize));
        let mut x = embeddings.collect::<Result<Vec<_>>>()?.concat();
        cache.layers.resize_with(self.layers.len(), Default::default);
        for (layer, cached) in self.layers.iter().zip(&mut cache.layers) {
            cached.iter_mut().for_each(|part| part.truncate(cache.tokens * self.config.key_width()));
            let attended = self.attend(layer, &self.rms_norm(&x, &layer.attention_norm), &rotations, cached)?;
            add(&mut x, &layer.output.forward(&attended)?);
            let input = self.rms_norm(&x, &layer.feed_norm);
            let mut hidden = layer.gate.forward(&input)?;
            Silu {}.map_mut(&mut hidden);
            hidden.iter_mut().zip(layer.up.forward(&input)?).for_each(|(gate, up)| *gate *= up);
            add(&mut x, &layer.down.forward(&hidden)?);
        }
        cache.tokens += tokens.len();
        let last = self.rms_norm(&x[x.len() - self.config.hidden_size..], &self.norm);
        let scores = self.head.as_ref().unwrap_or(&self.words).forward(&last)?;
        (0..).zip(scores).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(token, _)| token).context("the model has no words")
    }

    /// Adds the new tokens' keys and values to the layer's cache, and attends to all that it then holds.
    fn attend(&self, layer: &Layer, x: &[f32], rotations: &[Rotation], cached: &mut [Vec<f32>; 2]) -> Result<Vec<f32>> {
        let (config, [keys, values]) = (&self.config, cached);
        let queries = rotate(layer.query.forward(x)?, rotations);
        keys.extend(rotate(layer.key.forward(x)?, rotations));
        values.extend(layer.value.forward(x)?);
        let parts = [
            (&queries, config.num_attention_heads),
            (keys, config.num_key_value_heads),
            (values, config.num_key_value_heads),
        ];
        let heads = parts.map(|(values, count)| {
            let stride = count * config.head_width();
            Heads { values, tokens: values.len() / stride, count, stride }
        });
        attend(heads, config.head_width(), Mask::Causal)
    }

    fn rotations(&self, start: usize, tokens: usize) -> Vec<Rotation> {
        let pairs = self.config.head_width() / 2;
        let angle = |at: usize, pair: usize| at as f32 / self.config.rope_theta.powf(pair as f32 / pairs as f32);
        (start..start + tokens).map(|at| (0..pairs).map(|pair| angle(at, pair).sin_cos()).collect()).collect()
    }

    fn rms_norm(&self, x: &[f32], scales: &[f32]) -> Vec<f32> {
        let mut out = Vec::with_capacity(x.len());
        for row in x.chunks(scales.len()) {
            let size = (SumSquare::new(row).dispatch() / row.len() as f32 + self.config.rms_norm_eps).sqrt();
            out.extend(row.iter().zip(scales).map(|(x, scale)| x / size * scale));
        }
        out
    }
}

/// The sines and cosines of the rotary position embedding for one token.
type Rotation = Vec<(f32, f32)>;

/// In each head of each token, a number in the first half is rotated together with its partner in the second.
fn rotate(mut x: Vec<f32>, rotations: &[Rotation]) -> Vec<f32> {
    let width = x.len() / rotations.len();
    for (token, rotation) in x.chunks_mut(width).zip(rotations) {
        for head in token.chunks_mut(2 * rotation.len()) {
            let (first, second) = head.split_at_mut(rotation.len());
            for ((a, b), (sin, cos)) in first.iter_mut().zip(second).zip(rotation) {
                (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
            }
        }
    }
    x
}
