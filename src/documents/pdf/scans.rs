//! The image that a scanned page consists of, as a JPEG or PNG file.

use std::collections::HashMap;

use pdf_extract::{Dictionary, Document, Object, ObjectId, Stream};

/// Smaller images are taken to be logos.
const MIN_PIXELS: i64 = 250_000;
const MAX_PIXELS: i64 = 80_000_000;

/// Takes the images' bytes out of the document, where the text extractor would read them as drawing commands.
pub fn take_images(document: &mut Document) -> HashMap<ObjectId, Stream> {
    let take = |(id, object): (&ObjectId, &mut Object)| {
        let stream = object.as_stream_mut().ok()?;
        let is_image = stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|name| name == b"Image");
        is_image.then(|| (*id, std::mem::replace(stream, Stream::new(Dictionary::new(), Vec::new()))))
    };
    document.objects.iter_mut().filter_map(take).collect()
}

pub fn of_page<'a>(document: &Document, page: ObjectId, images: &'a HashMap<ObjectId, Stream>) -> Option<&'a Stream> {
    let (own, inherited) = document.get_page_resources(page).ok()?;
    let resources = own.into_iter().chain(inherited.into_iter().filter_map(|id| document.get_dictionary(id).ok()));
    let objects = resources.filter_map(|resources| resources.get_deref(b"XObject", document).ok()?.as_dict().ok());
    // Pages may share one list of resources, so only what this one draws counts.
    let operations = document.get_and_decode_page_content(page).ok()?.operations;
    let drawn = operations.iter().filter(|it| it.operator == "Do").filter_map(|it| it.operands.first()?.as_name().ok());
    let objects: Vec<_> = objects.collect();
    let find = |name| objects.iter().find_map(|it| images.get(&it.get(name).ok()?.as_reference().ok()?));
    let pixels = |image: &&Stream| number(document, image, "Width").saturating_mul(number(document, image, "Height"));
    drawn.filter_map(find).max_by_key(pixels).filter(|image| (MIN_PIXELS..MAX_PIXELS).contains(&pixels(image)))
}

fn number(document: &Document, image: &Stream, key: &str) -> i64 {
    image.dict.get_deref(key.as_bytes(), document).and_then(Object::as_i64).unwrap_or(0).max(0)
}

/// Returns the image as a JPEG or PNG file, or `None` for JBIG2, JPEG 2000 and rare colour spaces.
pub fn as_file(document: &Document, image: &Stream) -> Option<Vec<u8>> {
    let [width, height, bits] = ["Width", "Height", "BitsPerComponent"].map(|key| number(document, image, key) as u32);
    let mut filters = image.filters().unwrap_or_default();
    let last = filters.pop_if(|last| matches!(*last, b"DCTDecode" | b"CCITTFaxDecode"));
    let mut packed = image.clone();
    packed.dict.set("Filter", filters.iter().map(|name| Object::Name(name.to_vec())).collect::<Vec<_>>());
    let content = if filters.is_empty() { packed.content } else { packed.decompressed_content().ok()? };
    let (pixels, bits) = match last {
        Some(b"DCTDecode") => return Some(content),
        Some(_) => {
            let mut pixels = Vec::new();
            fax::decoder::decode_g4(content.into_iter(), width, Some(height), |line| {
                pixels.extend(fax::decoder::pels(line, width).map(|it| if it == fax::Color::Black { 0 } else { 255 }));
            })?;
            pixels.resize((width * height) as usize, 255);
            (pixels, 8)
        }
        None => (content, bits.max(1)),
    };
    let grey_bytes = (width as usize * bits.min(16) as usize).div_ceil(8) * height as usize;
    let (colour, size) = match pixels.len() / grey_bytes {
        1 => (png::ColorType::Grayscale, grey_bytes),
        3 => (png::ColorType::Rgb, 3 * grey_bytes),
        _ => return None,
    };
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(png::BitDepth::from_u8(bits.try_into().ok()?)?);
    encoder.write_header().ok()?.write_image_data(&pixels[..size]).ok()?;
    Some(file)
}
