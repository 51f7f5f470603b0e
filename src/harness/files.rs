//! Stores a message's attachments under generated names, and reads what it can of them.

use std::path::Path;

use postal::retry::Failure;

use crate::attachments;
use crate::documents::{self, Unreadable};
use crate::envelope::AttachedFile;
use crate::gateway::Gateway;
use crate::mail::{self, Attachment};
use crate::model::Image;
use crate::store::Record;

const MAX_IMAGES: usize = 5;
/// The most attachments that are opened. Each can keep a child process busy for its full time limit.
const MAX_READ: usize = 20;
const CHARS_PER_TOKEN: usize = 4;
/// An image of at most this many pixels is taken for a signature icon if the message also has a larger image.
const ICON_PIXELS: usize = 64 * 64;
/// How many earlier images are shown again with a later message. Images under `PHOTO_PIXELS` are skipped as logos.
const RECALLED_IMAGES: usize = 2;
const PHOTO_PIXELS: usize = 100_000;

/// Stores the attachments, fills in `files` and returns the images for the model. `reader` is `None` if no run follows,
/// and otherwise says whether the run's model accepts images.
pub async fn store_attachments(
    gateway: &Gateway,
    persona: &str,
    message: &str,
    files: &mut [AttachedFile],
    reader: Option<bool>,
) -> Result<Vec<Image>, Failure> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let Some(raw) = gateway.hub.original(message).await? else { return Ok(Vec::new()) };
    let (folder, id) = (gateway.workspace.attachments_of(persona), message.to_owned());
    let write_all = move || {
        let attachments = mail::read(&raw).map(|mail| mail.attachments).unwrap_or_default();
        let write = |(n, attachment): (usize, Attachment)| {
            let name = format!("{id}-{}.{}", n + 1, extension(&attachment.name));
            postal::files::write_secret(&folder.join(&name), &attachment.bytes).map(|()| (name, attachment))
        };
        attachments.into_iter().enumerate().map(write).collect::<std::io::Result<Vec<_>>>()
    };
    let stored =
        tokio::task::spawn_blocking(write_all).await.map_err(Failure::temporary)?.map_err(Failure::temporary)?;
    // An erasure during the writes would have missed these files, so they are removed here.
    if !gateway.hub.has_message(message).await? {
        let folder = gateway.workspace.attachments_of(persona);
        stored.iter().for_each(|(name, _)| drop(std::fs::remove_file(folder.join(name))));
        return Err(Failure::permanent("its message has been erased"));
    }

    let name = |(file, (name, attachment)): (&mut AttachedFile, (String, Attachment))| {
        file.file = Some(name);
        attachment
    };
    let attachments: Vec<_> = files.iter_mut().zip(stored).map(name).collect();
    let room = gateway.config.prompt.attachments.saturating_mul(CHARS_PER_TOKEN);
    let Some(takes_images) = reader else { return Ok(Vec::new()) };
    Ok(open(files.iter_mut().zip(attachments).collect(), room, if takes_images { MAX_IMAGES } else { 0 }).await)
}

/// Reads the documents first and then the images, largest first, so that signature icons crowd out nothing.
async fn open(mut files: Vec<(&mut AttachedFile, Attachment)>, mut room: usize, max_images: usize) -> Vec<Image> {
    let pixels = |it: &Attachment| documents::image_type(&it.bytes).map(|_| attachments::pixels(&it.bytes));
    files.sort_by_cached_key(|(_, attachment)| pixels(attachment).map(std::cmp::Reverse));
    let has_more_than_icons = files.iter().any(|(_, attachment)| pixels(attachment) > Some(ICON_PIXELS));
    let mut texts_to_come = files.iter().take(MAX_READ).filter(|(_, attachment)| pixels(attachment).is_none()).count();
    let mut shown = Vec::new();
    for (n, (file, attachment)) in files.into_iter().enumerate() {
        let is_image = pixels(&attachment).is_some();
        if has_more_than_icons && pixels(&attachment).is_some_and(|pixels| pixels <= ICON_PIXELS) {
            file.note = Some("not shown: an icon".into());
            continue;
        }
        if n >= MAX_READ {
            file.note = Some("not opened: there are too many attachments".into());
            continue;
        }
        // Each file gets an even share of the remaining room, so that one long file does not hide the next.
        let share = room / texts_to_come.max(1);
        texts_to_come = texts_to_come.saturating_sub(1);
        let before = shown.len();
        let read = async {
            let mut reading = attachments::read(&attachment).await?;
            let fitting = reading.pictures.len().min(max_images - before);
            for picture in reading.pictures.drain(..fitting).collect::<Vec<_>>() {
                match attachments::image(&picture.bytes).await {
                    Ok(image) => shown.push(image),
                    Err(why) if is_image => return Err(why),
                    Err(_) => reading.pictures.push(picture),
                }
            }
            attachments::transcribe(&mut reading).await;
            Ok::<_, Unreadable>(attachments::beginning(&reading, share))
        };
        let (read, pictures) = (read.await, shown.len() - before);
        file.note = match &read {
            Err(why) => Some(format!("cannot be opened: {why}")),
            Ok(_) if is_image && pictures > 0 => None,
            Ok((_, true)) => Some("only its beginning is shown".into()),
            Ok(_) if pictures > 0 => Some(format!("{pictures} of this message's images are its scans or pictures")),
            Ok((text, _)) if !text.is_empty() || share == 0 => None,
            Ok(_) if is_image => Some("cannot be opened: an image that you are not shown".into()),
            Ok(_) => Some(format!("cannot be opened: {}", Unreadable::NoText)),
        };
        file.text = read.ok().map(|(text, _)| text).filter(|text| !text.is_empty());
        room = room.saturating_sub(file.text.as_ref().map_or(0, |text| text.chars().count()));
    }
    shown
}

/// Returns the latest photos in `history` with their names. The message's `own` images count against the limit.
pub(super) async fn earlier_photos(folder: &Path, history: &[Record], own: usize) -> Vec<(String, Image)> {
    let files = history.iter().rev().flat_map(|record| &record.message.attachments);
    let was_shown = |file: &&AttachedFile| file.note.is_none() && file.text.is_none();
    let mut photos = Vec::new();
    for file in files.filter(was_shown).take(MAX_READ) {
        if photos.len() >= RECALLED_IMAGES.min(MAX_IMAGES.saturating_sub(own)) {
            break;
        }
        let Some(stored) = &file.file else { continue };
        let bytes = tokio::fs::read(folder.join(stored)).await.unwrap_or_default();
        if attachments::pixels(&bytes) >= PHOTO_PIXELS {
            photos.extend(attachments::image(&bytes).await.map(|image| (file.name.clone(), image)));
        }
    }
    photos
}

/// Returns a safe file extension. No other part of the sender's file name is used on disk.
fn extension(name: &str) -> String {
    let plain =
        |extension: &&str| (1..=5).contains(&extension.len()) && extension.bytes().all(|b| b.is_ascii_alphanumeric());
    name.rsplit_once('.').map(|(_, extension)| extension).filter(plain).unwrap_or("bin").to_ascii_lowercase()
}
