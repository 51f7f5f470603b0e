//! The workspaces of a gateway and of a relay.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use postal::key::Passport;
use serde_json::{Value, json};

use super::Node;
use crate::mail::DOMAIN;
use crate::world::Addresses;

const PERSONALITY: &str = "You answer the support mail of a small shop. Be brief and kind, and promise nothing.\n";
const KNOWLEDGE: &str = "# Shipping\n\nOrders leave within two days, and arrive within a week.\n";

impl Node {
    /// Creates a gateway with the persona `support`. It has no relay or smarthost for its replies yet.
    pub fn gateway(binary: &Path, world: Addresses) -> Result<Self> {
        Self::gateway_of("support", binary, world)
    }

    pub fn gateway_of(alias: &str, binary: &Path, world: Addresses) -> Result<Self> {
        let node = Self::new("gateway", vec![binary.into(), "serve".into()])?.with_basics(world)?;
        node.set(&format!(
            "model.provider = 'openai'\nmodel.name = 'rig'\nmodel.base_url = 'http://{}/v1'",
            world.model
        ))?;
        node.add_persona(alias)?;
        Ok(node)
    }

    pub fn relay(binary: &Path, world: Addresses) -> Result<Self> {
        let node = Self::new("relay", vec![binary.into(), "relay".into(), "serve".into()])?.with_basics(world)?;
        node.send_through(world)?;
        Ok(node)
    }

    fn with_basics(self, world: Addresses) -> Result<Self> {
        let (Self { smtp, http, .. }, dns) = (&self, world.dns);
        self.set(&format!(
            "mail_domain = '{DOMAIN}'\nsmtp.listen = '127.0.0.1:{smtp}'\nhttp.listen = '127.0.0.1:{http}'\n\
             dns.servers = ['{dns}']\nlimits.enabled = false"
        ))?;
        Ok(self)
    }

    pub fn send_through(&self, world: Addresses) -> Result<()> {
        self.set(&format!("outbound.smtp = 'smtp://{}'", world.smarthost))
    }

    /// Runs another command of its program in its workspace, and returns the JSON that it prints.
    pub async fn ask(&self, arguments: &[&str]) -> Result<Value> {
        let mut command = tokio::process::Command::new(self.command.first().context("no command")?);
        let output = command.args(arguments).arg("--json").env("PROTEGE_WORKSPACE", self.workspace()).output().await?;
        ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Gives a relay the account `gNUMBER` with the domain `gNUMBER.test`, and returns its invite.
    pub async fn add_account(&self, number: usize) -> Result<String> {
        let added = self
            .ask(&["relay", "account", "add", &format!("g{number}"), "--domain", &format!("g{number}.test")])
            .await?;
        Ok(added["invite"].as_str().context("no invite")?.into())
    }

    pub fn url(&self) -> String {
        format!("ws://127.0.0.1:{}/ws", self.http)
    }

    /// Adds lines to its configuration.
    pub fn set(&self, lines: &str) -> Result<()> {
        let file = self.workspace().join(if self.name == "relay" { "relay.toml" } else { "protege.toml" });
        Ok(writeln!(fs::File::options().create(true).append(true).open(file)?, "{lines}")?)
    }

    /// Writes a persona's files directly, since running a command for each of 10,000 would take minutes.
    pub fn add_persona(&self, alias: &str) -> Result<()> {
        let passport = Passport::generate();
        let (key, id) = (passport.public_key(), passport.public_key().persona_id());
        let folder = self.workspace().join("personas").join(&id);
        fs::create_dir_all(folder.join("knowledge"))?;
        fs::create_dir(folder.join("responsibilities"))?;
        passport.save(&folder.join("passport.key"))?;
        fs::write(folder.join("PERSONA.md"), PERSONALITY)?;
        fs::write(folder.join("knowledge/CONTENT.md"), KNOWLEDGE)?;
        let profile = json!({
            "personaId": id,
            "publicKeyBase32": key,
            "emailLocalPart": key,
            "emailAddress": format!("{key}@{DOMAIN}"),
            "createdAt": "2026-01-01T00:00:00.000Z",
            "displayName": alias,
            "aliases": [alias],
            "tools": {"shop__refund": {"roles": "anyone", "approval": false}},
        });
        Ok(fs::write(folder.join("persona.json"), profile.to_string())?)
    }

    /// Returns the node's database files, starting with the one that mail is committed to.
    pub fn databases(&self) -> Vec<PathBuf> {
        let (root, memory) = (self.workspace(), self.workspace().join("memory"));
        let histories = fs::read_dir(&memory).into_iter().flatten().flatten().map(|it| it.path().join("temporal.db"));
        [root.join("data/relay.db"), memory.join("hub.db")]
            .into_iter()
            .chain(histories)
            .filter(|it| it.exists())
            .collect()
    }
}
