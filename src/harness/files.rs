//! Stores a message's attachments under generated names, and reads what it can of them.

use postal::retry::Failure;

use crate::attachments::{self, Content};
use crate::envelope::AttachedFile;
use crate::gateway::Gateway;
use crate::mail::{self, Attachment};
use crate::model::Image;

const MAX_IMAGES: usize = 5;
/// Each may take a child process its full time limit.
const MAX_READ: usize = 20;
const CHARS_PER_TOKEN: usize = 4;

/// Fills in `files`. `reader` is absent if no run follows, and otherwise says whether its model takes images.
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
    // An erasure that came while they were being written has missed them.
    if !gateway.hub.has_message(message).await? {
        let folder = gateway.workspace.attachments_of(persona);
        stored.iter().for_each(|(name, _)| drop(std::fs::remove_file(folder.join(name))));
        return Err(Failure::permanent("its message has been erased"));
    }

    let mut room = gateway.config.prompt.attachments.saturating_mul(CHARS_PER_TOKEN);
    let mut images = Vec::new();
    let mut unread = stored.len().min(MAX_READ);
    for (file, (name, attachment)) in files.iter_mut().zip(stored) {
        file.file = Some(name);
        let Some(takes_images) = reader else { continue };
        if unread == 0 {
            file.note = Some("not opened: there are too many attachments".into());
            continue;
        }
        // An even share of what is left, so that one long file does not hide the next.
        let content = attachments::extract(&attachment, room / unread).await;
        unread -= 1;
        file.note = match content {
            Content::Text { text, truncated } => {
                room = room.saturating_sub(text.chars().count());
                file.text = Some(text);
                truncated.then(|| "only its beginning is shown".into())
            }
            Content::Image { media_type, bytes } if takes_images && images.len() < MAX_IMAGES => {
                images.push(Image { media_type: media_type.into(), bytes });
                None
            }
            Content::Image { .. } => Some("cannot be opened: an image that you are not shown".into()),
            Content::Unreadable { why } => Some(format!("cannot be opened: {why}")),
        };
    }
    Ok(images)
}

/// The only part of the sender's name for the file that reaches the disk.
fn extension(name: &str) -> String {
    let plain =
        |extension: &&str| (1..=5).contains(&extension.len()) && extension.bytes().all(|b| b.is_ascii_alphanumeric());
    name.rsplit_once('.').map(|(_, extension)| extension).filter(plain).unwrap_or("bin").to_ascii_lowercase()
}
