//! A model's tensors by name, as they lie in its file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use safetensors::{Dtype, SafeTensors};

use crate::tensor::{Encoding, Tensor};
use crate::{gguf, q8};

/// The file is mapped into memory, so rows that are never used are never read.
#[non_exhaustive]
pub struct Weights(BTreeMap<String, Tensor>);

impl Weights {
    pub fn from_safetensors(file: &Path) -> Result<Self> {
        let (bytes, mut tensors) = (map(file)?, BTreeMap::new());
        let parsed = SafeTensors::deserialize(&bytes).map_err(anyhow::Error::msg)?;
        for (name, view) in parsed.iter() {
            let encoding = match view.dtype() {
                Dtype::F32 => Encoding::F32,
                Dtype::F16 => Encoding::F16,
                Dtype::BF16 => Encoding::Bf16,
                // BERT's files also hold a list of positions, as integers.
                _ => continue,
            };
            let (shape, data) = (view.shape().into(), bytes.slice_ref(view.data()));
            tensors.insert(name.to_owned(), Tensor { shape, encoding, data });
        }
        Ok(Self(tensors))
    }

    /// Reads a file that [`Self::write_gguf`] has written.
    pub fn from_gguf(file: &Path) -> Result<Self> {
        gguf::read(map(file)?).map(Self)
    }

    pub fn write_gguf(&self, out: impl Write) -> Result<()> {
        gguf::write(&self.0, out)
    }

    /// Converts each matrix to 8 bits, and all other tensors to 32.
    pub fn quantised(self) -> Result<Self> {
        let convert = |(name, tensor): (String, Tensor)| {
            let (encoding, data): (_, Vec<u8>) = match tensor.shape[..] {
                [_, width] if width % q8::BLOCK != 0 => bail!("the width of {name} is no multiple of {}", q8::BLOCK),
                [_, _] => (Encoding::Q8, q8::encode(&tensor.floats())),
                _ => (Encoding::F32, tensor.floats().iter().flat_map(|x| x.to_le_bytes()).collect()),
            };
            Ok((name, Tensor { encoding, data: data.into(), ..tensor }))
        };
        self.0.into_iter().map(convert).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Fails unless the tensor has the shape that the model's configuration implies.
    pub(crate) fn get(&self, name: &str, shape: &[usize]) -> Result<&Tensor> {
        let tensor = self.0.get(name).with_context(|| format!("the model has no weights called {name}"))?;
        ensure!(tensor.shape == shape && !tensor.data.is_empty(), "{name} is {:?}, and not {shape:?}", tensor.shape);
        Ok(tensor)
    }
}

fn map(file: &Path) -> Result<Bytes> {
    // SAFETY: this is sound unless the file is rewritten in place, and a model's files are only renamed or removed.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(&File::open(file)?) }?))
}
