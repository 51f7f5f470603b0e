//! BERT with mean pooling, as sentence-transformers runs it.

use anyhow::{Result, ensure};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{Gelu, Normalize, NormalizeOptions, Sum, SumSquare, SumSquareSub};
use serde::Deserialize;

use crate::add;
use crate::attention::{Heads, Mask, attend};
use crate::bert_linear::{Linear, Precision};
use crate::tensor::Tensor;
use crate::weights::Weights;

/// The model's `config.json`.
#[derive(Deserialize)]
#[non_exhaustive]
pub struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

#[non_exhaustive]
pub struct Bert {
    words: Tensor,
    positions: Tensor,
    /// The embedding of the first segment, to which every token belongs.
    segment: Vec<f32>,
    norm: LayerNorm,
    layers: Vec<Layer>,
    heads: usize,
}

struct Layer {
    /// Queries, keys and values come from one multiplication, side by side.
    attention: Linear,
    output: Linear,
    output_norm: LayerNorm,
    up: Linear,
    down: Linear,
    down_norm: LayerNorm,
}

impl Bert {
    pub fn new(config: &Config, weights: &Weights) -> Result<Self> {
        let (width, wide, heads) = (config.hidden_size, config.intermediate_size, config.num_attention_heads);
        ensure!(heads > 0 && width % heads == 0, "hidden_size is no multiple of num_attention_heads");
        let floats = |name: String, shape: &[usize]| weights.get(&name, shape).map(|it| it.floats().into_owned());
        let norm = |name: &str| {
            let part = |part| floats(format!("{name}.LayerNorm.{part}"), &[width]);
            anyhow::Ok(LayerNorm { scale: part("weight")?, bias: part("bias")?, epsilon: config.layer_norm_eps })
        };
        let layer = |index| {
            let linear = |names: &[&str], outputs, inputs| {
                let (mut parts, mut bias) = (Vec::new(), Vec::new());
                for name in names {
                    parts.push(
                        weights.get(&format!("encoder.layer.{index}.{name}.weight"), &[outputs, inputs])?.clone(),
                    );
                    bias.extend(floats(format!("encoder.layer.{index}.{name}.bias"), &[outputs])?);
                }
                anyhow::Ok(Linear::new(parts, bias, inputs))
            };
            let attention = ["attention.self.query", "attention.self.key", "attention.self.value"];
            Ok(Layer {
                attention: linear(&attention, width, width)?,
                output: linear(&["attention.output.dense"], width, width)?,
                output_norm: norm(&format!("encoder.layer.{index}.attention.output"))?,
                up: linear(&["intermediate.dense"], wide, width)?,
                down: linear(&["output.dense"], width, wide)?,
                down_norm: norm(&format!("encoder.layer.{index}.output"))?,
            })
        };
        let table = |name, rows| weights.get(&format!("embeddings.{name}_embeddings.weight"), &[rows, width]).cloned();
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            segment: table("token_type", config.type_vocab_size)?.row(0)?,
            norm: norm("embeddings")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            heads,
        })
    }

    /// Returns the unit vector of a text, given as its tokens.
    pub fn encode(&self, tokens: &[u32], precision: Precision) -> Result<Vec<f32>> {
        ensure!(!tokens.is_empty(), "a text has no tokens");
        let (width, mut x) = (self.segment.len(), Vec::new());
        for (position, token) in tokens.iter().enumerate() {
            let mut embedding = self.words.row(*token as usize)?;
            add(&mut embedding, &self.positions.row(position)?);
            add(&mut embedding, &self.segment);
            x.extend(embedding);
        }
        self.norm.apply(&mut x);
        for layer in &self.layers {
            let all = layer.attention.forward(&x, precision)?;
            let part = |at: usize| Heads {
                values: &all[at * width..],
                tokens: tokens.len(),
                count: self.heads,
                stride: 3 * width,
            };
            let attended = attend([0, 1, 2].map(part), width / self.heads, Mask::None)?;
            add(&mut x, &layer.output.forward(&attended, precision)?);
            layer.output_norm.apply(&mut x);
            let mut hidden = layer.up.forward(&x, precision)?;
            Gelu {}.map_mut(&mut hidden);
            add(&mut x, &layer.down.forward(&hidden, precision)?);
            layer.down_norm.apply(&mut x);
        }
        let mut sum = vec![0.0; width];
        x.chunks(width).for_each(|token| add(&mut sum, token));
        let length = SumSquare::new(&sum).dispatch().sqrt();
        Ok(sum.iter().map(|x| x / length).collect())
    }
}

struct LayerNorm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    fn apply(&self, x: &mut [f32]) {
        for row in x.chunks_mut(self.scale.len()) {
            let mean = Sum::new(row).dispatch() / row.len() as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / row.len() as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.scale),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        }
    }
}
