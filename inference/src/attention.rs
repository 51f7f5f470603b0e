//! Scaled dot-product attention with several heads.

use anyhow::Result;
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::SimdOp;
use rten_tensor::Matrix;
use rten_vecmath::Softmax;

/// A row for each token, in which the heads lie side by side.
#[derive(Clone, Copy)]
pub(crate) struct Heads<'a> {
    /// The slice starts at the first token's first head, and may go on past the last token.
    pub values: &'a [f32],
    pub tokens: usize,
    pub count: usize,
    /// The distance from one token's row to the next.
    pub stride: usize,
}

impl Heads<'_> {
    fn head(&self, index: usize, width: usize) -> Result<Matrix<'_>> {
        Ok(Matrix::from_slice_with_strides([self.tokens, width], &self.values[index * width..], [self.stride, 1])?)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mask {
    None,
    /// The queries belong to the last of the keys' tokens, and none sees a later token.
    Causal,
}

/// Returns a row for each query token. Several query heads may share one head of keys and values.
pub(crate) fn attend([queries, keys, values]: [Heads; 3], width: usize, mask: Mask) -> Result<Vec<f32>> {
    let multiplier = GemmExecutor::<f32>::new();
    let (mut scores, mut mixed) = (vec![0.0; queries.tokens * keys.tokens], vec![0.0; queries.tokens * width]);
    let mut out = vec![0.0; queries.tokens * queries.count * width];
    for head in 0..queries.count {
        let shared = head * keys.count / queries.count;
        let a = GemmInputA::Unpacked(queries.head(head, width)?);
        let b = GemmInputB::Unpacked(keys.head(shared, width)?.transposed());
        multiplier.gemm(
            &mut scores,
            a,
            b,
            GemmOptions { alpha: (width as f32).sqrt().recip(), ..Default::default() },
        )?;
        for (token, row) in scores.chunks_mut(keys.tokens).enumerate() {
            let seen = if mask == Mask::Causal { keys.tokens - queries.tokens + token + 1 } else { keys.tokens };
            Softmax::new_mut(&mut row[..seen]).dispatch();
            row[seen..].fill(0.0);
        }
        let weights = Matrix::from_data([queries.tokens, keys.tokens], &scores[..]);
        let (a, b) = (GemmInputA::Unpacked(weights), GemmInputB::Unpacked(values.head(shared, width)?));
        multiplier.gemm(&mut mixed, a, b, GemmOptions::default())?;
        for (out, mixed) in out.chunks_mut(queries.count * width).zip(mixed.chunks(width)) {
            out[head * width..][..width].copy_from_slice(mixed);
        }
    }
    Ok(out)
}
