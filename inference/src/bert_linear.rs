//! A linear layer of the encoder, which multiplies either in floats or in 8 bits.

use std::sync::OnceLock;

use anyhow::Result;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::Matrix;

use crate::int8;
use crate::tensor::Tensor;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Precision {
    Float,
    /// Two to four times as fast. A cosine is off by a few thousandths.
    Int8,
}

pub(crate) struct Linear {
    /// Matrices with a row for each output. Their outputs lie side by side.
    parts: Vec<Tensor>,
    bias: Vec<f32>,
    inputs: usize,
    quantised: OnceLock<int8::Linear>,
}

impl Linear {
    pub fn new(parts: Vec<Tensor>, bias: Vec<f32>, inputs: usize) -> Self {
        Self { parts, bias, inputs, quantised: OnceLock::new() }
    }

    /// Takes a row of inputs for each token of one text, and returns a row of outputs for each.
    pub fn forward(&self, x: &[f32], precision: Precision) -> Result<Vec<f32>> {
        let (tokens, outputs) = (x.len() / self.inputs, self.bias.len());
        if precision == Precision::Int8 {
            let weights = || self.parts.iter().map(Tensor::floats).collect::<Vec<_>>().concat();
            return self.quantised.get_or_init(|| int8::Linear::new(&weights(), self.bias.clone())).forward(x);
        }
        // With the weights on the left, they are read straight from the mapped file. The product comes out transposed.
        let mut transposed = vec![0.0; outputs * tokens];
        for (part, product) in self.parts.iter().zip(transposed.chunks_mut(outputs / self.parts.len() * tokens)) {
            let weights = part.floats();
            let a = GemmInputA::Unpacked(Matrix::from_data([weights.len() / self.inputs, self.inputs], &weights[..]));
            let b = GemmInputB::Unpacked(Matrix::from_data([tokens, self.inputs], x).transposed());
            GemmExecutor::<f32>::new().gemm(product, a, b, GemmOptions::default())?;
        }
        let mut out = Vec::with_capacity(transposed.len());
        for token in 0..tokens {
            out.extend(transposed.chunks(tokens).zip(&self.bias).map(|(output, bias)| output[token] + bias));
        }
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Encoding;
    use crate::{noise, plain_product, relative_error};

    #[test]
    fn floats_are_exact_and_8_bits_close() {
        let (outputs, inputs) = (6, 64);
        let weights = noise(outputs * inputs, 0);
        let part = |half: &[f32]| Tensor {
            shape: vec![outputs / 2, inputs],
            encoding: Encoding::F32,
            data: half.iter().flat_map(|x| x.to_le_bytes()).collect(),
        };
        let layer = Linear::new(weights.chunks(weights.len() / 2).map(part).collect(), vec![0.5; outputs], inputs);
        for (tokens, precision, tolerance) in
            [(1, Precision::Float, 1e-5), (33, Precision::Float, 1e-5), (33, Precision::Int8, 0.03)]
        {
            let x = noise(tokens * inputs, 11);
            let expected: Vec<_> = plain_product(&x, &weights, inputs).iter().map(|sum| sum + 0.5).collect();
            assert!(relative_error(&layer.forward(&x, precision).unwrap(), &expected) < tolerance, "{tokens}");
        }
    }
}
