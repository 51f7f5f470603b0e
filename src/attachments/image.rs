//! Images in the formats and sizes that every provider takes.

use anyhow::{Context, ensure};
use jpeg_encoder::{ColorType, Encoder};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

/// Anthropic's limits are the lowest: 5 MB in base64, and 8,000 pixels a side.
const MAX_BYTES: usize = 3_750_000;
const MAX_SIDE: usize = 8_000;
/// Providers scale an image down to about this size anyway.
const USEFUL_SIDE: usize = 2_100;

/// The bytes decide, because a provider refuses an image whose label is wrong.
pub fn sniff(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

pub fn fits(bytes: &[u8]) -> bool {
    bytes.len() <= MAX_BYTES && !imagesize::blob_size(bytes).is_ok_and(|size| size.width.max(size.height) > MAX_SIDE)
}

pub fn shrink_jpeg(jpeg: &[u8]) -> anyhow::Result<Vec<u8>> {
    let size = imagesize::blob_size(jpeg)?;
    let scale = match size.width.max(size.height).div_ceil(USEFUL_SIDE) {
        ..=1 => None,
        2 => Some(JpegScale::Half),
        3 | 4 => Some(JpegScale::Quarter),
        _ => Some(JpegScale::Eighth),
    };
    let options = DecoderOptions::default().set_max_width(MAX_SIDE * 8).set_max_height(MAX_SIDE * 8);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(jpeg), options.jpeg_set_scale(scale));
    let pixels = decoder.decode()?;
    let (width, height) = decoder.output_dimensions().context("the photo has no size")?;
    let color = if pixels.len() == width * height { ColorType::Luma } else { ColorType::Rgb };

    let mut smaller = Vec::new();
    let mut encoder = Encoder::new(&mut smaller, 80);
    if let Some(exif) = decoder.exif() {
        encoder.add_exif_metadata(exif)?; // It says which way is up.
    }
    encoder.encode(&pixels, width.try_into()?, height.try_into()?, color)?;
    ensure!(fits(&smaller), "the photo is still too large");
    Ok(smaller)
}
