//! The files that a run may put in a mail.

use std::io;

use super::files::{self, Folder, MAX_FILE_BYTES};
use super::{Error, Invocation};
use crate::mail::Attachment;
use crate::persona::PUBLIC_FOLDER;

const MAX_ATTACHMENTS: usize = 20;
const RECEIVED: &str = "received/";

#[derive(Default)]
pub struct Files {
    pub attachments: Vec<Attachment>,
    /// True if any attachment comes from outside `public/`.
    pub is_private: bool,
}

pub async fn read(call: &Invocation<'_>, paths: Vec<String>) -> Result<Files, Error> {
    if paths.len() > MAX_ATTACHMENTS {
        return Err(Error::refused(format!("a mail has at most {MAX_ATTACHMENTS} attachments.")));
    }
    let mut files = Files::default();
    for path in paths {
        let (file, is_private) = one(call, path.trim()).await?;
        files.attachments.push(file);
        files.is_private |= is_private;
        if files.attachments.iter().map(|file| file.bytes.len() as u64).sum::<u64>() > MAX_FILE_BYTES {
            return Err(Error::refused(format!("together they are over {} MiB", MAX_FILE_BYTES >> 20)));
        }
    }
    Ok(files)
}

/// Loads one attachment, and returns whether it is private.
async fn one(call: &Invocation<'_>, path: &str) -> Result<(Attachment, bool), Error> {
    let (run, named) = (call.run, path.to_owned());
    let with_path = move |error: io::Error| io::Error::other(format!("{named}: {error}"));
    if let Some((name, folder)) =
        run.persona.public_files().into_iter().find(|(name, _)| format!("{PUBLIC_FOLDER}/{name}") == path)
    {
        return Ok((Folder::at(folder, move |folder| folder.attachment(&name).map_err(with_path)).await?, false));
    }
    // No grant is needed here: history holds only messages that all of this run's readers were party to.
    let name = path.strip_prefix(RECEIVED);
    if let Some(file) = call.background.files(run).find(|file| Some(&*file.name) == name) {
        return Ok((run.received(file).await.map_err(with_path).map_err(Error::refused)?, true));
    }
    if !run.may_use(files::READ.name, files::READ.group, files::READ.grant) {
        return Err(Error::refused(match name.is_some() || path.starts_with(PUBLIC_FOLDER) {
            true => format!("{path}: there is no such file."),
            false => "files may not be attached for this sender, except those in public/ and received/.".into(),
        }));
    }
    let path = path.to_owned();
    Ok((Folder::with(run, move |folder| folder.attachment(&path).map_err(with_path)).await?, true))
}
