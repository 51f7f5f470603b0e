//! `read_file`, `write_file` and `edit_file`. A file that a stranger may have influenced is read back as foreign text.

pub mod find;
mod folder;

use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub use self::folder::{Folder, MAX_FILE_BYTES};
use super::page::page;
use super::{Builtin, Done, Error, Invocation};
use crate::attachments::{self, Content};
use crate::mail;

const GROUP: Option<&str> = Some("files");

pub const READ: Builtin = Builtin {
    group: GROUP,
    ..Builtin::new::<Reading>("read_file", "Read a text, PDF or Word file from your folder.", |call| {
        Box::pin(read(call))
    })
};

pub const WRITE: Builtin = Builtin {
    group: GROUP,
    once: true,
    ..Builtin::new::<Writing>("write_file", "Create or replace a file in your folder.", |call| Box::pin(write(call)))
};

pub const EDIT: Builtin = Builtin {
    group: GROUP,
    once: true,
    ..Builtin::new::<Editing>("edit_file", "Replace a passage in a file in your folder.", |call| Box::pin(edit(call)))
};

#[derive(Deserialize, JsonSchema)]
struct Reading {
    /// Relative to your folder, such as notes/plan.md.
    path: String,
    /// Where to go on, as an earlier result said.
    #[serde(default)]
    offset: usize,
}

async fn read(call: &Invocation<'_>) -> Result<Done, Error> {
    let Reading { path, offset } = call.arguments()?;
    let file = Folder::with(call.run, move |folder| folder.attachment(&path)).await?;
    let text = match text_of(&file.bytes) {
        Some(text) => text,
        None => match attachments::extract(&file, MAX_FILE_BYTES as usize).await {
            Content::Text { text, .. } => text,
            Content::Image { .. } => return Err(Error::refused("that is an image; it can only be attached.")),
            Content::Unreadable { why } => return Err(Error::refused(why)),
        },
    };
    from_files(call, page(call, &text, offset), vec![digest(&file.bytes)]).await
}

#[derive(Deserialize, JsonSchema)]
struct Writing {
    /// Relative to your folder, such as notes/plan.md.
    path: String,
    /// The whole text.
    content: String,
}

async fn write(call: &Invocation<'_>) -> Result<Done, Error> {
    let Writing { path, content } = call.arguments()?;
    save(call, path, content, false).await
}

#[derive(Deserialize, JsonSchema)]
struct Editing {
    /// Relative to your folder, such as notes/plan.md.
    path: String,
    /// Exactly as it stands in the file.
    #[serde(alias = "oldText")]
    old_text: String,
    /// What replaces it.
    #[serde(alias = "newText")]
    new_text: String,
    /// Otherwise old_text must occur once.
    #[serde(default, alias = "replaceAll")]
    replace_all: bool,
}

async fn edit(call: &Invocation<'_>) -> Result<Done, Error> {
    let Editing { path, old_text, new_text, replace_all } = call.arguments()?;
    let source = path.clone();
    let bytes = Folder::with(call.run, move |folder| folder.read(&source)).await?;
    let text = str::from_utf8(&bytes).map_err(|_| Error::refused("only UTF-8 text can be edited."))?;
    // The model sees LF line endings, so its text is converted to the file's own.
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let [old, new] = [old_text, new_text].map(|passage| passage.replace("\r\n", "\n").replace('\n', line_end));
    match if old.is_empty() { 0 } else { text.matches(&old).count() } {
        0 => Err(Error::refused("old_text is not in the file.")),
        count @ 2.. if !replace_all => Err(Error::refused(format!("old_text occurs {count} times; give more of it."))),
        count if (count * new.len()) as u64 > MAX_FILE_BYTES => Err(Error::refused("the file would be too large.")),
        _ => save(call, path, text.replace(&old, &new), any_foreign(call, vec![digest(&bytes)]).await?).await,
    }
}

async fn save(call: &Invocation<'_>, path: String, text: String, was_foreign: bool) -> Result<Done, Error> {
    if was_foreign || call.exposure.foreign || !call.run.standing().is_admin() {
        call.run.mark_foreign_file(digest(text.as_bytes())).await?;
    }
    let done = Done::text(format!("Saved, {} bytes.", text.len()));
    Folder::with(call.run, move |folder| folder.write(&path, text.as_bytes())).await?;
    Ok(done)
}

/// Decodes `bytes`, or returns `None` if they are not plain text.
fn text_of(bytes: &[u8]) -> Option<String> {
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    (is_utf16 || !bytes.contains(&0) && !bytes.starts_with(b"%PDF-")).then(|| mail::decode_text(bytes, None))
}

/// Identifies a file by its content, so that copying, linking or renaming it does not lose its foreign mark.
fn digest(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

async fn any_foreign(call: &Invocation<'_>, digests: Vec<[u8; 32]>) -> Result<bool, Error> {
    Ok(call.run.has_foreign_file(digests).await?)
}

async fn from_files(call: &Invocation<'_>, text: String, digests: Vec<[u8; 32]>) -> Result<Done, Error> {
    let done = Done::text(text).private();
    Ok(if any_foreign(call, digests).await? { done.foreign().self_made() } else { done })
}
