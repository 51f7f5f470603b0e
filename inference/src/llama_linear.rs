//! A linear layer of Llama. Its activations have outliers that 8 bits would not survive, so only its weights are quantised.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{Isa, SimdOp};
use rten_tensor::Matrix;

use crate::q8::{BLOCK, Block, scale, value};
use crate::tensor::{Encoding, Tensor};
use crate::weights::Weights;

/// From this many tokens on, unpacking a matrix for a float multiplication pays for itself.
const UNPACK_FROM: usize = 24;
/// A thread takes this many of a matrix's rows at a time.
const ROWS_PER_TASK: usize = 64;
/// This many sums are kept apart, so that the compiler can put them in vector registers.
const LANES: usize = 16;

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
    use crate::q8::encode;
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
}
