//! The relay's own keys in `certs/`, made on first use.

use std::path::Path;

use anyhow::{Context, Result, bail};
use postal::dkim::Signer;
use postal::files::{create_private_dir, read_text, write_secret};
use postal::key::Passport;

use crate::Config;
use crate::store::Cluster;

const FILES: [&str; 3] = ["certs/relay.key", "certs/dkim-rsa.key", "certs/dkim-ed25519.key"];

/// Loads or generates the relay's identity key, which gateways pin.
pub fn passport(workspace: &Path) -> Result<Passport> {
    let (folder, path) = (workspace.join("certs"), workspace.join("certs/relay.key"));
    let load = || {
        create_private_dir(&folder)?;
        // Lock the folder, so that a command and the server cannot generate different keys.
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

/// Copies the cluster's keys into this workspace. A cluster without keys adopts this workspace's keys, or new keys.
pub async fn share(workspace: &Path, config: &Config, cluster: &dyn Cluster) -> Result<()> {
    create_private_dir(&workspace.join("certs"))?;
    let mut agreed = cluster.agree_on(Vec::new()).await?;
    if agreed.is_empty() {
        agreed = cluster.agree_on(proposal(workspace, config)?).await?;
    }
    for (name, pem) in agreed.iter().filter(|(name, _)| FILES.contains(&name.as_str())) {
        let path = workspace.join(name);
        if !path.exists() {
            write_secret(&path, pem.as_bytes())?;
        } else if read_text(&path)?.trim() != pem.trim() {
            bail!("{} is not the key that the database holds; to join that relay, move the file away", path.display());
        }
    }
    Ok(())
}

/// Returns the key files to propose. New keys are made in a scratch folder, as another node's proposal may win.
fn proposal(workspace: &Path, config: &Config) -> Result<Vec<(String, String)>> {
    let aside = postal::scratch::Scratch::within(workspace.join("certs"))?;
    for name in FILES.iter().filter(|name| workspace.join(name).exists()) {
        write_secret(&aside.path().join(name), &std::fs::read(workspace.join(name))?)?;
    }
    passport(aside.path())?;
    signer(aside.path(), config)?;
    FILES.iter().map(|name| Ok((name.to_string(), read_text(&aside.path().join(name))?))).collect()
}
