//! The part of the GGUF format (version 2) that a converted model needs: tensors in Q8_0 or F32, and no metadata.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BufMut, Bytes};

use crate::q8;
use crate::tensor::{Encoding, Tensor};

const SIGNATURE: &[u8] = b"GGUF\x02\0\0\0";
/// Each tensor's data starts at a multiple of this many bytes.
const ALIGNMENT: usize = 32;
const F32: u32 = 0;
const Q8_0: u32 = 8;

pub(crate) fn read(file: Bytes) -> Result<BTreeMap<String, Tensor>> {
    let mut header = file.strip_prefix(SIGNATURE).context("this is no GGUF file of version 2")?;
    let number = |header: &mut &[u8]| anyhow::Ok(usize::try_from(header.try_get_u64_le()?)?);
    let (count, mut entries) = (number(&mut header)?, Vec::new());
    ensure!(number(&mut header)? == 0, "this GGUF file is not one that Protege has converted");
    for _ in 0..count {
        let length = number(&mut header)?;
        let name = str::from_utf8(header.split_off(..length).context("the file is cut short")?)?;
        let mut shape = (0..header.try_get_u32_le()?).map(|_| number(&mut header)).collect::<Result<Vec<_>>>()?;
        shape.reverse();
        entries.push((name, shape, header.try_get_u32_le()?, number(&mut header)?));
    }
    let start = (file.len() - header.len()).next_multiple_of(ALIGNMENT);
    let tensor = |(name, shape, kind, offset): (&str, Vec<usize>, u32, usize)| {
        let values = shape.iter().fold(1, |product: usize, length| product.saturating_mul(*length));
        let (encoding, size) = match kind {
            F32 => (Encoding::F32, values.saturating_mul(size_of::<f32>())),
            Q8_0 if shape.last().is_some_and(|width| width % q8::BLOCK == 0) => {
                (Encoding::Q8, (values / q8::BLOCK).saturating_mul(q8::BLOCK_BYTES))
            }
            _ => bail!("{name} has an unknown encoding"),
        };
        let data = file.get(start.saturating_add(offset)..).and_then(|rest| rest.get(..size));
        Ok((name.into(), Tensor { shape, encoding, data: file.slice_ref(data.context("the file is cut short")?) }))
    };
    entries.into_iter().map(tensor).collect()
}

pub(crate) fn write(tensors: &BTreeMap<String, Tensor>, mut out: impl Write) -> Result<()> {
    let (mut header, mut offset) = (SIGNATURE.to_vec(), 0);
    header.put_u64_le(tensors.len() as u64);
    header.put_u64_le(0);
    for (name, Tensor { shape, encoding, data }) in tensors {
        header.put_u64_le(name.len() as u64);
        header.put_slice(name.as_bytes());
        header.put_u32_le(shape.len() as u32);
        shape.iter().rev().for_each(|length| header.put_u64_le(*length as u64));
        header.put_u32_le(match encoding {
            Encoding::F32 => F32,
            Encoding::Q8 => Q8_0,
            Encoding::F16 | Encoding::Bf16 => bail!("{name} has not been quantised"),
        });
        header.put_u64_le(offset as u64);
        offset += data.len().next_multiple_of(ALIGNMENT);
    }
    for part in [&header[..]].into_iter().chain(tensors.values().map(|tensor| &tensor.data[..])) {
        out.write_all(part)?;
        out.write_all(&[0; ALIGNMENT][..part.len().next_multiple_of(ALIGNMENT) - part.len()])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample() -> (BTreeMap<String, Tensor>, Vec<u8>) {
        let matrix = Tensor { shape: vec![2, 32], encoding: Encoding::Q8, data: q8::encode(&[127.0; 64]).into() };
        let scale = Tensor { shape: vec![1], encoding: Encoding::F32, data: 2f32.to_le_bytes().to_vec().into() };
        let (tensors, mut file) = (BTreeMap::from([("a".into(), matrix), ("b".into(), scale)]), Vec::new());
        write(&tensors, &mut file).unwrap();
        (tensors, file)
    }

    /// Users have converted models in this layout, and the originals are deleted.
    #[test]
    fn the_layout_is_that_of_the_format() {
        let (long, short) = (|n: u64| n.to_le_bytes().to_vec(), |n: u32| n.to_le_bytes().to_vec());
        let block = [vec![0x00, 0x3c], vec![127; 32]].concat();
        let expected = [
            [b"GGUF".to_vec(), short(2), long(2), long(0)].concat(),
            [long(1), b"a".to_vec(), short(2), long(32), long(2), short(8), long(0)].concat(),
            [long(1), b"b".to_vec(), short(1), long(1), short(0), long(96), vec![0; 30]].concat(),
            [block.clone(), block, vec![0; 28], vec![0, 0, 0, 0x40], vec![0; 28]].concat(),
        ];
        let (tensors, file) = sample();
        assert_eq!(file, expected.concat());
        assert_eq!(read(file.into()).unwrap(), tensors);
    }

    proptest! {
        #![proptest_config(testkit::seeded(512))]

        #[test]
        fn a_damaged_file_is_refused_or_read_within_its_bounds(at in 0..100usize, byte: u8, length in 0..300usize) {
            let mut file = sample().1;
            file[at] = byte;
            file.truncate(length);
            for tensor in read(file.into()).unwrap_or_default().values() {
                prop_assert_eq!(tensor.floats().len(), tensor.shape.iter().product::<usize>());
            }
        }
    }
}
