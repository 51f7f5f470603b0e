//! The Llama architecture on 8-bit weights, for one sequence.

use std::collections::HashMap;

use candle_core::quantized::QTensor;
use candle_core::{Context, Device, Result, Tensor, bail};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;
use serde::Deserialize;

/// From this many tokens on, unpacking a matrix for a float multiplication pays for itself.
const DEQUANTISE_FROM: usize = 32;

/// By their names in the safetensors file.
pub type Weights = HashMap<String, QTensor>;

#[derive(Deserialize)]
pub struct Config {
    model_type: String,
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
    rope_scaling: Option<serde::de::IgnoredAny>,
}

pub struct Llama {
    config: Config,
    words: QTensor,
    layers: Vec<Layer>,
    norm: Tensor,
    /// Small models read the next token off `words` instead.
    head: Option<QTensor>,
}

struct Layer {
    attention_norm: Tensor,
    query: QTensor,
    key: QTensor,
    value: QTensor,
    mix: QTensor,
    feed_norm: Tensor,
    gate: QTensor,
    up: QTensor,
    down: QTensor,
}

/// What has been read so far: each layer's keys and values.
#[derive(Default)]
pub struct Past {
    tokens: usize,
    layers: HashMap<usize, (Tensor, Tensor)>,
}

impl Past {
    /// Forgets all but the first `tokens`.
    pub fn truncate(&mut self, tokens: usize) -> Result<()> {
        self.tokens = tokens;
        self.layers.retain(|_, _| tokens > 0);
        for (keys, values) in self.layers.values_mut() {
            (*keys, *values) = (keys.narrow(2, 0, tokens)?.contiguous()?, values.narrow(2, 0, tokens)?.contiguous()?);
        }
        Ok(())
    }
}

/// Where the new tokens stand, and so which tokens each may look at.
struct Positions {
    cos: Tensor,
    sin: Tensor,
    mask: Tensor,
}

impl Llama {
    pub fn new(config: Config, mut weights: Weights) -> Result<Self> {
        if config.model_type != "llama" || config.rope_scaling.is_some() || config.num_attention_heads == 0 {
            bail!("only plain Llama models such as SmolLM2 run embedded; serve this one with Ollama or llama-server");
        }
        let head = weights.remove("lm_head.weight");
        let mut take =
            |name: &str| weights.remove(&format!("model.{name}.weight")).context(format!("no {name} weights"));
        let mut layers = Vec::new();
        for index in 0..config.num_hidden_layers {
            let mut take = |name: &str| take(&format!("layers.{index}.{name}"));
            layers.push(Layer {
                attention_norm: take("input_layernorm")?.dequantize(&Device::Cpu)?,
                query: take("self_attn.q_proj")?,
                key: take("self_attn.k_proj")?,
                value: take("self_attn.v_proj")?,
                mix: take("self_attn.o_proj")?,
                feed_norm: take("post_attention_layernorm")?.dequantize(&Device::Cpu)?,
                gate: take("mlp.gate_proj")?,
                up: take("mlp.up_proj")?,
                down: take("mlp.down_proj")?,
            });
        }
        Ok(Self { config, words: take("embed_tokens")?, layers, norm: take("norm")?.dequantize(&Device::Cpu)?, head })
    }

    /// Reads more tokens and gives the likeliest next one.
    pub fn next(&self, tokens: &[u32], past: &mut Past) -> Result<u32> {
        let norm = |x: &Tensor, scale| rms_norm(x, scale, self.config.rms_norm_eps);
        let positions = self.positions(past.tokens, tokens.len())?;
        let mut x = self.words.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        for (index, layer) in self.layers.iter().enumerate() {
            x = (self.attend(index, &norm(&x, &layer.attention_norm)?, &positions, past)? + x)?;
            let fed = norm(&x, &layer.feed_norm)?;
            x = (project(&(project(&fed, &layer.gate)?.silu()? * project(&fed, &layer.up)?)?, &layer.down)? + x)?;
        }
        past.tokens += tokens.len();
        let last = norm(&x.narrow(0, tokens.len().saturating_sub(1), 1)?, &self.norm)?;
        project(&last, self.head.as_ref().unwrap_or(&self.words))?.flatten_all()?.argmax(0)?.to_scalar()
    }

    fn attend(&self, index: usize, x: &Tensor, at: &Positions, past: &mut Past) -> Result<Tensor> {
        let (layer, count, width) = (&self.layers[index], x.dim(0)?, self.head_width());
        let heads = |weights| project(x, weights)?.reshape((1, count, (), width))?.transpose(1, 2)?.contiguous();
        let queries = rope(&heads(&layer.query)?, &at.cos, &at.sin)?;
        let (mut keys, mut values) = (rope(&heads(&layer.key)?, &at.cos, &at.sin)?, heads(&layer.value)?);
        if let Some((old_keys, old_values)) = past.layers.get(&index) {
            (keys, values) = (Tensor::cat(&[old_keys, &keys], 2)?, Tensor::cat(&[old_values, &values], 2)?);
        }
        past.layers.insert(index, (keys.clone(), values.clone()));
        // Heads that share their keys are stacked, which saves copying the keys for each.
        let queries = queries.reshape((1, self.config.num_key_value_heads, (), width))?;
        let scores = (queries.matmul(&keys.t()?)? / (width as f64).sqrt())?;
        let masked = scores.reshape(((), count, keys.dim(2)?))?.broadcast_add(&at.mask)?;
        let mixed = softmax_last_dim(&masked)?.reshape(scores.shape())?.matmul(&values)?;
        project(&mixed.reshape(((), count, width))?.transpose(0, 1)?.reshape((count, ()))?, &layer.mix)
    }

    fn positions(&self, start: usize, count: usize) -> Result<Positions> {
        let (pairs, end) = (self.head_width() / 2, start + count);
        let angle = |at: usize, pair: usize| at as f32 / self.config.rope_theta.powf(pair as f32 / pairs as f32);
        let angles = (start..end).flat_map(|at| (0..pairs).map(move |pair| angle(at, pair)));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((count, pairs))?;
        let mask = (start..end).flat_map(|at| (0..end).map(move |seen| if seen > at { f32::MIN } else { 0.0 }));
        let mask = Tensor::from_iter(mask, &Device::Cpu)?.reshape((count, end))?;
        Ok(Positions { cos: angles.cos()?, sin: angles.sin()?, mask })
    }

    fn head_width(&self) -> usize {
        self.config.hidden_size / self.config.num_attention_heads
    }
}

fn project(x: &Tensor, weights: &QTensor) -> Result<Tensor> {
    if x.dim(0)? >= DEQUANTISE_FROM {
        return x.matmul(&weights.dequantize(&Device::Cpu)?.t()?);
    }
    x.contiguous()?.apply_op1_no_bwd(weights)
}
