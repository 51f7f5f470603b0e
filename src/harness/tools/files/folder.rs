//! A persona's `files/`. Every path is resolved beneath an open handle, so neither `..` nor a link leads out.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use crate::harness::Context;
use crate::harness::tools::Error;
use crate::mail::Attachment;

pub const MAX_FILE_BYTES: u64 = 10 << 20;
const MAX_ENTRIES: usize = 100_000;

pub struct Folder(Dir);

impl Folder {
    /// Returns the folder's path, creating the folder if necessary.
    pub fn path(run: &Context<'_>) -> io::Result<PathBuf> {
        let path = run.files_folder();
        postal::files::create_private_dir(&path).map(|()| path)
    }

    /// Runs `work` on a blocking thread, so that it does not stall the threads that serve mail.
    pub async fn with<T: Send + 'static>(
        run: &Context<'_>,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        Self::at(Self::path(run).map_err(Error::refused)?, work).await
    }

    /// Works like [`Self::with`], but on the folder at `path`.
    pub async fn at<T: Send + 'static>(
        path: PathBuf,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let open_and_work = move || work(&Self(Dir::open_ambient_dir(path, cap_std::ambient_authority())?));
        tokio::task::spawn_blocking(open_and_work).await.map_err(Error::refused)?.map_err(Error::refused)
    }

    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        // Opening a named pipe would never return.
        match self.0.metadata(path)? {
            file if !file.is_file() => return Err(io::Error::other("that is not a file")),
            file if file.len() > MAX_FILE_BYTES => return Err(too_large()),
            _ => {}
        }
        let mut bytes = Vec::new();
        self.0.open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn attachment(&self, path: &str) -> io::Result<Attachment> {
        let bytes = self.read(path)?;
        let media_type = mime_guess::from_path(path).first_or_octet_stream();
        let is_utf8_text = media_type.type_() == "text" && str::from_utf8(&bytes).is_ok();
        Ok(Attachment {
            name: path.rsplit('/').next().unwrap_or(path).into(),
            media_type: media_type.to_string(),
            charset: is_utf8_text.then(|| "utf-8".into()),
            bytes,
        })
    }

    /// Replaces the file atomically, creating its parent folders if necessary.
    pub fn write(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let path = Path::new(path);
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(io::Error::other("the path names no file"));
        };
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(too_large());
        }
        self.0.create_dir_all(parent)?;
        let folder = self.0.open_dir(Path::new(".").join(parent))?;
        let draft = format!(".{:016x}.tmp", rand::random::<u64>());
        let replace = || {
            let mut file = folder.create(&draft)?;
            file.write_all(bytes)?;
            if let Ok(old) = folder.metadata(name) {
                file.set_permissions(old.permissions())?;
            }
            file.sync_all()?;
            folder.rename(&draft, &folder, name)?;
            folder.open(".")?.sync_all()
        };
        replace().inspect_err(|_| drop(folder.remove_file(&draft)))
    }

    /// Returns the sorted paths of all files. Symlinks are not followed.
    pub fn list(&self) -> io::Result<Vec<String>> {
        let (mut files, mut folders, mut seen) = (Vec::new(), vec![String::new()], 0);
        while let Some(folder) = folders.pop() {
            for entry in self.0.read_dir(format!("./{folder}")).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MAX_ENTRIES {
                    return Err(io::Error::other(format!("there are more than {MAX_ENTRIES} files")));
                }
                let path = format!("{folder}{}", entry.file_name().to_string_lossy());
                match entry.file_type()? {
                    kind if kind.is_dir() => folders.push(path + "/"),
                    kind if kind.is_file() => files.push(path),
                    _ => {}
                }
            }
        }
        files.sort();
        Ok(files)
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("a file may have at most {} MiB", MAX_FILE_BYTES >> 20))
}
