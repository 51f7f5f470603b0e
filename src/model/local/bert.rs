//! BERT with mean pooling, as sentence-transformers runs it.

use candle_core::{Device, Module, Result, Tensor};
use candle_nn::{Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, linear};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f64,
}

pub struct Bert {
    words: Embedding,
    /// Position and segment embeddings together, since there is only ever one segment.
    places: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
    heads: usize,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    mix_norm: LayerNorm,
    up: Linear,
    down: Linear,
    down_norm: LayerNorm,
}

impl Bert {
    pub fn new(config: &Config, weights: VarBuilder) -> Result<Self> {
        let (width, wide) = (config.hidden_size, config.intermediate_size);
        let norm = |weights| layer_norm(width, config.layer_norm_eps, weights);
        let table = |rows, name| embedding(rows, width, weights.pp("embeddings").pp(name));
        let layer = |index| {
            let weights = weights.pp("encoder.layer").pp(index);
            Ok(Layer {
                query: linear(width, width, weights.pp("attention.self.query"))?,
                key: linear(width, width, weights.pp("attention.self.key"))?,
                value: linear(width, width, weights.pp("attention.self.value"))?,
                mix: linear(width, width, weights.pp("attention.output.dense"))?,
                mix_norm: norm(weights.pp("attention.output.LayerNorm"))?,
                up: linear(width, wide, weights.pp("intermediate.dense"))?,
                down: linear(wide, width, weights.pp("output.dense"))?,
                down_norm: norm(weights.pp("output.LayerNorm"))?,
            })
        };
        let segment = table(config.type_vocab_size, "token_type_embeddings")?.embeddings().get(0)?;
        Ok(Self {
            words: table(config.vocab_size, "word_embeddings")?,
            places: table(config.max_position_embeddings, "position_embeddings")?
                .embeddings()
                .broadcast_add(&segment)?,
            norm: norm(weights.pp("embeddings.LayerNorm"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            heads: config.num_attention_heads,
        })
    }

    /// A unit vector for each text. The texts' tokens are stacked without padding, and only attention sees them apart.
    pub fn encode(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let mut spans = Vec::new();
        for text in texts {
            spans.push((spans.last().map_or(0, |(start, length)| start + length), text.len()));
        }
        let places = texts.iter().map(|text| self.places.narrow(0, 0, text.len())).collect::<Result<Vec<_>>>()?;
        let words = self.words.forward(&Tensor::new(texts.concat(), &Device::Cpu)?)?;
        let mut x = self.norm.forward(&(words + Tensor::cat(&places, 0)?)?)?;
        for layer in &self.layers {
            x = layer.mix_norm.forward(&(layer.mix.forward(&self.attend(layer, &x, &spans)?)? + x)?)?;
            x = layer.down_norm.forward(&(layer.down.forward(&layer.up.forward(&x)?.gelu_erf()?)? + x)?)?;
        }
        let pooled = |&(start, length)| {
            let sum = x.narrow(0, start, length)?.sum(0)?;
            sum.broadcast_div(&sum.sqr()?.sum_all()?.sqrt()?)?.to_vec1()
        };
        spans.iter().map(pooled).collect()
    }

    fn attend(&self, layer: &Layer, x: &Tensor, spans: &[(usize, usize)]) -> Result<Tensor> {
        let (queries, keys, values) = (layer.query.forward(x)?, layer.key.forward(x)?, layer.value.forward(x)?);
        let within = |&(start, length)| {
            let heads = |x: &Tensor| {
                x.narrow(0, start, length)?.reshape((length, self.heads, ()))?.transpose(0, 1)?.contiguous()
            };
            let (queries, keys) = (heads(&queries)?, heads(&keys)?);
            let scores = (queries.matmul(&keys.t()?)? / (keys.dim(2)? as f64).sqrt())?;
            candle_nn::ops::softmax_last_dim(&scores)?.matmul(&heads(&values)?)?.transpose(0, 1)?.reshape((length, ()))
        };
        Tensor::cat(&spans.iter().map(within).collect::<Result<Vec<_>>>()?, 0)
    }
}
