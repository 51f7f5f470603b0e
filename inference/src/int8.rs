//! A linear layer that multiplies in 8-bit integers, which CPUs do two to four times as fast as floats.
//!
//! Each output's weights have a scale of their own, and so has each token's input. A text's result therefore does not
//! depend on the other texts in its batch.

use anyhow::{Result, ensure};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmUninitOptions, PackedBMatrix, QuantParams};
use rten_simd::{Isa, SimdOp};
use rten_tensor::Matrix;
use rten_vecmath::{MinMax, Quantize};

type Multiplier = GemmExecutor<u8, i8, i32>;

pub(crate) struct Linear {
    inputs: usize,
    weights: PackedBMatrix<i8>,
    scales: Vec<f32>,
    bias: Vec<f32>,
}

impl Linear {
    /// `weights` has a row for each output.
    pub fn new(weights: &[f32], bias: Vec<f32>) -> Self {
        let (multiplier, inputs) = (Multiplier::new(), weights.len() / bias.len());
        // Without VNNI, x86 adds pairs of products in 16 bits, which full 8-bit weights would overflow.
        let limit = if multiplier.may_saturate() { 63.0 } else { 127.0 };
        let (mut scales, mut quantised) = (Vec::new(), Vec::with_capacity(weights.len()));
        for row in weights.chunks(inputs) {
            let scale = row.iter().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs())) / limit;
            quantised.extend(row.iter().map(|x| (x / scale).round() as i8));
            scales.push(scale);
        }
        let weights = multiplier.prepack_b(Matrix::from_data([bias.len(), inputs], &quantised[..]).transposed());
        Self { inputs, weights, scales, bias }
    }

    /// Takes a row of inputs for each token, and returns a row of outputs for each.
    pub fn forward(&self, x: &[f32]) -> Result<Vec<f32>> {
        ensure!(x.len().is_multiple_of(self.inputs), "a layer's input has the wrong width");
        let (tokens, outputs) = (x.len() / self.inputs, self.bias.len());
        let (mut quantised, mut scales, mut zero_points) = (Vec::<u8>::with_capacity(x.len()), Vec::new(), Vec::new());
        for (row, out) in x.chunks(self.inputs).zip(quantised.spare_capacity_mut().chunks_mut(self.inputs)) {
            let (least, most) = MinMax::new(row).dispatch();
            let scale = (most.max(0.0) - least.min(0.0)).max(f32::EPSILON) / 255.0;
            let zero_point = (-least / scale).round() as u8;
            Quantize::new(row, out, scale.recip(), zero_point).dispatch();
            scales.push(scale);
            zero_points.push(zero_point);
        }
        // SAFETY: the loop has written one byte for each value of `x`.
        unsafe { quantised.set_len(x.len()) };

        let mut products = Vec::with_capacity(tokens * outputs);
        let products = Multiplier::new().gemm_uninit(
            &mut products.spare_capacity_mut()[..tokens * outputs],
            GemmInputA::Unpacked(Matrix::from_data([tokens, self.inputs], &quantised[..])),
            GemmInputB::Packed(&self.weights),
            GemmUninitOptions { a_quant: Some(QuantParams { zero_point: &zero_points }), ..Default::default() },
        )?;
        Ok(Rescale { layer: self, products, scales: &scales }.dispatch())
    }
}

struct Rescale<'a> {
    layer: &'a Linear,
    products: &'a [i32],
    /// The scale of each token's input.
    scales: &'a [f32],
}

impl SimdOp for Rescale<'_> {
    type Output = Vec<f32>;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> Vec<f32> {
        let (Linear { scales, bias, .. }, mut out) = (self.layer, Vec::with_capacity(self.products.len()));
        for (row, token) in self.products.chunks(bias.len()).zip(self.scales) {
            out.extend(row.iter().zip(scales).zip(bias).map(|((sum, scale), bias)| *sum as f32 * scale * token + bias));
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{noise, plain_product, relative_error};

    #[test]
    fn it_agrees_with_the_float_product_whatever_the_other_tokens_are() {
        let (outputs, inputs) = (37, 1536);
        let weights = noise(outputs * inputs, 0);
        let layer = Linear::new(&weights, vec![0.5; outputs]);
        let token = noise(inputs, 11);
        let batch = [token.clone(), vec![0.0; inputs], vec![900.0; inputs], vec![-3.0; inputs]].concat();
        let expected: Vec<_> = plain_product(&batch, &weights, inputs).iter().map(|sum| sum + 0.5).collect();
        let found = layer.forward(&batch).unwrap();
        for (found, expected) in found.chunks(outputs).zip(expected.chunks(outputs)) {
            assert!(relative_error(found, expected) < 0.03, "{found:?} {expected:?}");
        }
        assert_eq!(layer.forward(&token).unwrap(), found[..outputs]);
    }
}
