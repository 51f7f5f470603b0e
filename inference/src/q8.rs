//! Matrices in ggml's Q8_0 encoding, in which each block of 32 signed bytes follows a 16-bit scale of its own.
//!
//! Llama's activations have outliers that 8 bits would not survive, so only its weights are quantised.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{Isa, SimdOp, f16};
use rten_tensor::Matrix;

use crate::weights::{Encoding, Tensor, Weights};

pub(crate) const BLOCK: usize = 32;
pub(crate) const BLOCK_BYTES: usize = 2 + BLOCK;
/// From this many tokens on, unpacking a matrix for a float multiplication pays for itself.
const UNPACK_FROM: usize = 24;
/// A thread takes this many of a matrix's rows at a time.
const ROWS_PER_TASK: usize = 64;
/// This many sums are kept apart, so that the compiler can put them in vector registers.
const LANES: usize = 16;

type Block = [u8; BLOCK_BYTES];

pub(crate) fn encode(values: &[f32]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(values.len() / BLOCK * BLOCK_BYTES);
    for block in values.as_chunks::<BLOCK>().0 {
        let scale = block.iter().fold(0f32, |largest, x| largest.max(x.abs())) / 127.0;
        let inverse = if scale > 0.0 { scale.recip() } else { 0.0 };
        bytes.extend(f16::from_f32(scale).to_bits().to_le_bytes());
        bytes.extend(block.map(|x| (x * inverse).round() as i8 as u8));
    }
    bytes
}

pub(crate) fn decode(bytes: &[u8]) -> Vec<f32> {
    let unpack = |block: &Block| -> [f32; BLOCK] { std::array::from_fn(|at| scale(block) * value(block, at)) };
    bytes.as_chunks().0.iter().map(unpack).collect::<Vec<_>>().into_flattened()
}

/// Widens the scale without a branch: its bits move to their places in an `f32`, and a factor corrects the exponent.
#[inline(always)]
fn scale(block: &Block) -> f32 {
    const TWO_TO_THE_112: f32 = f32::from_bits((127 + 112) << 23);
    f32::from_bits(u32::from(u16::from_le_bytes([block[0], block[1]])) << 13) * TWO_TO_THE_112
}

#[inline(always)]
fn value(block: &Block, at: usize) -> f32 {
    f32::from(block[2 + at] as i8)
}

/// A linear layer without a bias. Its matrix has a row for each output.
pub(crate) struct Linear {
    pub matrix: Tensor,
    outputs: usize,
    inputs: usize,
}

impl Linear {
    pub fn new(weights: &Weights, name: &str, outputs: usize, inputs: usize) -> Result<Self> {
        let matrix = weights.get(name, &[outputs, inputs])?.clone();
        ensure!(matrix.encoding == Encoding::Q8, "{name} has not been quantised");
        Ok(Self { matrix, outputs, inputs })
    }

    /// Takes a row of inputs for each token, and returns a row of outputs for each.
    pub fn forward(&self, x: &[f32]) -> Result<Vec<f32>> {
        let tokens = x.len() / self.inputs;
        let mut out = vec![0.0; tokens * self.outputs];
        if tokens >= UNPACK_FROM {
            let unpacked = self.matrix.floats();
            let a = GemmInputA::Unpacked(Matrix::from_data([tokens, self.inputs], x));
            let b = GemmInputB::Unpacked(Matrix::from_data([self.outputs, self.inputs], &unpacked[..]).transposed());
            GemmExecutor::<f32>::new().gemm(&mut out, a, b, GemmOptions::default())?;
            return Ok(out);
        }
        let blocks: &[Block] = self.matrix.data.as_chunks().0;
        for (x, out) in x.chunks(self.inputs).zip(out.chunks_mut(self.outputs)) {
            let tasks = blocks.par_chunks(ROWS_PER_TASK * self.inputs / BLOCK).zip(out.par_chunks_mut(ROWS_PER_TASK));
            tasks.for_each(|(rows, out)| DotProducts { rows, x: x.as_chunks().0, out }.dispatch());
        }
        Ok(out)
    }
}

struct DotProducts<'a> {
    rows: &'a [Block],
    x: &'a [[f32; BLOCK]],
    out: &'a mut [f32],
}

/// This is plain Rust. `dispatch` compiles it once for each set of vector instructions, and picks the CPU's best.
impl SimdOp for DotProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) {
        for (row, out) in self.rows.chunks(self.x.len()).zip(self.out) {
            let mut sums = [0.0; LANES];
            for (block, x) in row.iter().zip(self.x) {
                let scale = scale(block);
                for at in 0..LANES {
                    sums[at] += scale * (value(block, at) * x[at] + value(block, at + LANES) * x[at + LANES]);
                }
            }
            *out = sums.iter().sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{noise, plain_product, relative_error};

    #[test]
    fn both_ways_to_multiply_agree_with_the_unquantised_product() {
        let (outputs, inputs) = (ROWS_PER_TASK + 6, 2 * BLOCK);
        let weights = noise(outputs * inputs, 0);
        let matrix = Tensor { shape: vec![outputs, inputs], encoding: Encoding::Q8, data: encode(&weights).into() };
        let layer = Linear { matrix, outputs, inputs };
        for tokens in [1, 3, UNPACK_FROM] {
            let x = noise(tokens * inputs, 7);
            assert!(relative_error(&layer.forward(&x).unwrap(), &plain_product(&x, &weights, inputs)) < 0.01);
        }
    }

    #[test]
    fn tiny_values_and_zeros_survive() {
        let values = [[0.0; BLOCK], [0.001; BLOCK], [-300.0; BLOCK]].concat();
        assert!(decode(&encode(&values)).iter().zip(values).all(|(found, x)| (found - x).abs() <= x.abs() / 100.0));
    }
}
