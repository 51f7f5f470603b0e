//! The relay's own keys in `certs/`, made on first use.

use std::path::Path;

use anyhow::{Context, Result};
use postal::dkim::Signer;
use postal::key::Passport;

use crate::Config;

/// Gateways pin it.
pub fn passport(workspace: &Path) -> Result<Passport> {
    let (folder, path) = (workspace.join("certs"), workspace.join("certs/relay.key"));
    let load = || {
        postal::files::create_private_dir(&folder)?;
        // A command and the server must not each make a key of their own.
        let turn = std::fs::File::open(&folder)?;
        turn.lock()?;
        if !path.exists() {
            Passport::generate().save(&path)?;
        }
        Passport::load(&path)
    };
    load().with_context(|| path.display().to_string())
}

pub fn signer(workspace: &Path, config: &Config) -> Result<Signer> {
    Ok(Signer::load_or_generate(&workspace.join("certs"), &config.mail_domain)?)
}
