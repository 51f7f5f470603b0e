//! Encrypts archives with the `age` program, so that its plugins and SSH keys work too.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const MAGIC: &[u8; 19] = b"age-encryption.org/";

pub(crate) fn is_encrypted(file: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *MAGIC
}

/// Fails if `age` is missing or refuses a key, so that this is found out before a long backup starts.
pub(crate) fn check(recipients: &[String]) -> Result<()> {
    if recipients.is_empty() { Ok(()) } else { run(encrypting(recipients)?.stdin(Stdio::null()).stdout(Stdio::null())) }
}

pub(super) fn encrypt(plain: &Path, recipients: &[String], to: &Path) -> Result<()> {
    convert(&mut encrypting(recipients)?, plain, to)
}

pub(super) fn decrypt(encrypted: &Path, identity: &Path, to: &Path) -> Result<()> {
    convert(Command::new("age").args(["--decrypt", "--identity"]).arg(identity), encrypted, to)
}

fn encrypting(recipients: &[String]) -> Result<Command> {
    // Catch a secret key here, because `age` would repeat it in its error, which is logged and mailed to the owner.
    let is_secret = |key: &String| key.to_uppercase().contains("AGE-SECRET-KEY");
    ensure!(
        !recipients.iter().any(is_secret),
        "that is a secret key; encrypt to its public key, which begins with age1"
    );
    let mut command = Command::new("age");
    command.args(recipients.iter().map(|key| format!("--recipient={}", key.trim())));
    Ok(command)
}

fn convert(command: &mut Command, from: &Path, to: &Path) -> Result<()> {
    postal::files::write_secret(to, b"")?;
    let output = File::options().write(true).open(to)?;
    run(command.stdin(File::open(from)?).stdout(output.try_clone()?))?;
    Ok(output.sync_all()?)
}

fn run(command: &mut Command) -> Result<()> {
    let run = command.output().context("cannot run `age`; install it")?;
    ensure!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr).lines().next().unwrap_or("age failed"));
    Ok(())
}
