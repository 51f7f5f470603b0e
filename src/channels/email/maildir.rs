//! Delivery into a local Maildir, for a workspace that has no relay or smarthost.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use postal::files;

/// Writes the mail and returns its path. Delivering twice under the same `name` leaves one mail.
pub async fn deliver(maildir: PathBuf, name: &str, raw: &[u8]) -> io::Result<PathBuf> {
    let name = format!("{name}.protege");
    let lines = raw.split(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let content = lines.collect::<Vec<_>>().join(&b'\n');
    let write = move || {
        let [tmp, new, cur] = ["tmp", "new", "cur"].map(|folder| maildir.join(folder));
        [&tmp, &new, &cur].into_iter().try_for_each(|folder| files::create_private_dir(folder))?;
        files::write_secret(&tmp.join(&name), &content)?;
        fs::rename(tmp.join(&name), new.join(&name))?;
        File::open(&new)?.sync_all().map(|()| new.join(name))
    };
    tokio::task::spawn_blocking(write).await?
}
