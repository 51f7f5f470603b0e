//! One tensor of a model, in the encoding that its file has.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use bytes::Bytes;
use rten_simd::f16;

use crate::q8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    F32,
    F16,
    Bf16,
    /// Blocks of 8-bit numbers, as [`q8`] describes.
    Q8,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tensor {
    pub shape: Vec<usize>,
    pub encoding: Encoding,
    pub data: Bytes,
}

impl Tensor {
    /// Borrows the numbers if the file has them in this machine's form, and decodes them otherwise.
    pub fn floats(&self) -> Cow<'_, [f32]> {
        match bytemuck::try_cast_slice(&self.data) {
            Ok(floats) if self.encoding == Encoding::F32 && cfg!(target_endian = "little") => Cow::Borrowed(floats),
            _ => Cow::Owned(decode(self.encoding, &self.data)),
        }
    }

    /// Returns one row of a matrix, such as a token's embedding.
    pub fn row(&self, index: usize) -> Result<Vec<f32>> {
        let rows = self.shape.first().copied().unwrap_or_default();
        ensure!(index < rows, "the model has no embedding for token or position {index}");
        let size = self.data.len() / rows;
        Ok(decode(self.encoding, &self.data[index * size..][..size]))
    }
}

fn decode(encoding: Encoding, data: &[u8]) -> Vec<f32> {
    let halves = data.as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes));
    match encoding {
        Encoding::F32 => data.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
        Encoding::F16 => halves.map(|bits| f16::from_bits(bits).to_f32()).collect(),
        Encoding::Bf16 => halves.map(|bits| f32::from_bits(u32::from(bits) << 16)).collect(),
        Encoding::Q8 => q8::decode(data),
    }
}
