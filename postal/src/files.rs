//! Reading what people edit, and writing what must not be seen half-written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A text file with `\n` line ends and no byte-order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "not valid text; save it as UTF-8")),
    }
}

/// Replaces `path` in one step, durably, creating its folder if need be. A file that exists keeps its mode, and a
/// symbolic link stays one.
pub fn write_atomic(path: &Path, content: &[u8]) -> io::Result<()> {
    match path.canonicalize() {
        Ok(target) => replace(&target, content, target.metadata()?.permissions().mode() & 0o777),
        Err(_) => replace(path, content, 0o644),
    }
}

/// As [`write_atomic`], readable by the owner alone.
pub fn write_secret(path: &Path, content: &[u8]) -> io::Result<()> {
    replace(path, content, 0o600)
}

/// Creates a folder that only its owner may enter. One that exists is left as it is.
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
