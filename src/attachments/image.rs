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
const USEFUL_BYTES: usize = 1_000_000;

/// Returns the number of pixels, or 0 if `bytes` is not an image.
pub(crate) fn pixels(bytes: &[u8]) -> usize {
    imagesize::blob_size(bytes).map_or(0, |size| size.width.saturating_mul(size.height))
}

pub fn fits(bytes: &[u8]) -> bool {
    bytes.len() <= MAX_BYTES && !imagesize::blob_size(bytes).is_ok_and(|size| size.width.max(size.height) > MAX_SIDE)
}

/// Returns whether to shrink the image. A larger one does not help the model, and each run holds several copies.
pub fn is_larger_than_useful(bytes: &[u8]) -> bool {
    bytes.len() > USEFUL_BYTES || !fits(bytes)
}

/// Shrinks a PNG to a JPEG on a white background. Each new pixel is the mean of a square of original pixels.
pub fn shrink_png(png: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut decoder = png::Decoder::new_with_limits(std::io::Cursor::new(png), png::Limits { bytes: usize::MAX });
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let mut pixels = vec![0; reader.output_buffer_size().context("the image is too large")?];
    let frame = reader.next_frame(&mut pixels)?;
    let (width, height, samples) = (frame.width as usize, frame.height as usize, frame.color_type.samples());
    let on_white = |x: usize, y: usize, colour: usize| {
        let pixel = &pixels[(y * width + x) * samples..][..samples];
        let alpha = if samples.is_multiple_of(2) { usize::from(pixel[samples - 1]) } else { 255 };
        (usize::from(pixel[if samples < 3 { 0 } else { colour }]) * alpha + 255 * (255 - alpha)) / 255
    };
    let step = width.max(height).div_ceil(USEFUL_SIDE).max(1);
    let mut smaller = Vec::new();
    for (top, left) in (0..height).step_by(step).flat_map(|top| (0..width).step_by(step).map(move |left| (top, left))) {
        let (rows, columns) = (top..height.min(top + step), left..width.min(left + step));
        let square = rows.clone().flat_map(|y| columns.clone().map(move |x| (x, y)));
        let sum = |colour| square.clone().map(|(x, y)| on_white(x, y, colour)).sum::<usize>();
        smaller.extend([0, 1, 2].map(|colour| (sum(colour) / (rows.len() * columns.len())) as u8));
    }
    encode(&smaller, (width.div_ceil(step), height.div_ceil(step)), None)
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
    encode(&pixels, decoder.output_dimensions().context("the photo has no size")?, decoder.exif().map(Vec::as_slice))
}

fn encode(pixels: &[u8], (width, height): (usize, usize), exif: Option<&[u8]>) -> anyhow::Result<Vec<u8>> {
    let color = if pixels.len() == width * height { ColorType::Luma } else { ColorType::Rgb };
    let mut smaller = Vec::new();
    let mut encoder = Encoder::new(&mut smaller, 80);
    if let Some(exif) = exif {
        encoder.add_exif_metadata(exif)?; // EXIF holds the orientation.
    }
    encoder.encode(pixels, width.try_into()?, height.try_into()?, color)?;
    ensure!(fits(&smaller), "the photo is still too large");
    Ok(smaller)
}
