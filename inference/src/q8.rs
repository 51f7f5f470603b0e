//! Matrices in ggml's Q8_0 encoding, in which each block of 32 signed bytes follows a 16-bit scale of its own.

use rten_simd::f16;

pub(crate) const BLOCK: usize = 32;
pub(crate) const BLOCK_BYTES: usize = 2 + BLOCK;

pub(crate) type Block = [u8; BLOCK_BYTES];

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
pub(crate) fn scale(block: &Block) -> f32 {
    const TWO_TO_THE_112: f32 = f32::from_bits((127 + 112) << 23);
    f32::from_bits(u32::from(u16::from_le_bytes([block[0], block[1]])) << 13) * TWO_TO_THE_112
}

#[inline(always)]
pub(crate) fn value(block: &Block, at: usize) -> f32 {
    f32::from(block[2 + at] as i8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiny_values_and_zeros_survive() {
        let values = [[0.0; BLOCK], [0.001; BLOCK], [-300.0; BLOCK]].concat();
        assert!(decode(&encode(&values)).iter().zip(values).all(|(found, x)| (found - x).abs() <= x.abs() / 100.0));
    }
}
