//! Reading text files that people edit, and writing files atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Reads a text file, converting line ends to `\n` and removing any byte-order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "not valid text; save it as UTF-8")),
    }
}

/// Replaces `path` atomically and durably, creating its folder if needed. An existing file keeps its mode. If `path` is
/// a symbolic link, the link's target is replaced.
pub fn write_atomic(path: &Path, content: &[u8]) -> io::Result<()> {
    match path.canonicalize() {
        Ok(target) => replace(&target, content, target.metadata()?.permissions().mode() & 0o777),
        Err(_) => replace(path, content, 0o644),
    }
}

/// Writes like [`write_atomic`], but makes the file readable only by its owner.
pub fn write_secret(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, content, 0o600)
}

/// Creates a folder that only its owner may enter. An existing folder is left unchanged.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(path)
}

fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let permissions = fs::Permissions::from_mode(mode);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
