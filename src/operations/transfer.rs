//! Moves a persona to another gateway, by way of a file. Both gateways are stopped meanwhile, and mail waits.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use postal::lock::Lock;
use serde::Serialize;

use super::backup::archive::{self, PERSONA, Unpacked, Writer};
use crate::channels::imap;
use crate::config::Channel;
use crate::gateway::Gateway;
use crate::instance;
use crate::persona::Persona;
use crate::store::snapshot::{HISTORY_FILE, HUB_FILE};
use crate::store::transfer::{Transfer, Transferred, import_mark};
use crate::store::{self, Role};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Moved {
    pub persona_id: String,
    pub name: String,
    pub messages: u32,
    /// Messages to answer, drafts to approve and mail to send.
    pub waiting: u32,
    pub memories: u32,
    pub people: u32,
    pub roles_to_confirm: Vec<RoleToConfirm>,
    pub not_carried: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct RoleToConfirm {
    pub contact: String,
    pub role: Role,
}

impl Moved {
    fn new(persona: &Persona, transferred: Transferred, not_carried: Vec<String>) -> Self {
        let Transferred { messages, waiting, memories, people, lost_roles } = transferred;
        let roles_to_confirm = lost_roles.into_iter().map(|(contact, role)| RoleToConfirm { contact, role }).collect();
        let (persona_id, name) = (persona.id().into(), persona.profile.name().into());
        Self { persona_id, name, messages, waiting, memories, people, roles_to_confirm, not_carried }
    }
}

async fn while_stopped(gateway: &Gateway) -> Result<Lock> {
    instance::lock(&gateway.workspace)
        .await
        .context("run `protege gateway stop` first; a relay keeps the mail meanwhile")
}

/// Writes the persona to a file, and then removes it from this gateway, which would otherwise go on answering for it.
pub(crate) async fn export(gateway: &Gateway, persona: &Persona, to: &Path, recipients: &[String]) -> Result<Moved> {
    let (workspace, id) = (&gateway.workspace, persona.id());
    let is_tied = persona.profile.blueprint.is_some() || !gateway.personas.deployments_of(persona).is_empty();
    ensure!(!is_tied, "{} is a deployment or a blueprint, and shares files with other personas", persona.label());
    ensure!(!to.exists(), "{} exists; it is left as it is", to.display());
    let _stopped = while_stopped(gateway).await?;
    let mut writer = Writer::create(PERSONA, workspace, to, recipients)?;
    // Creating a database locks its folder. The scratch folder is already locked, so the new hub goes in `part/`.
    let [whole, hub, history] = ["whole", "part/hub.db", HISTORY_FILE].map(|name| writer.scratch.path().join(name));
    let cursor = |channel: &Channel| match channel {
        Channel::Imap(account) => imap::cursor_prefix(account),
        Channel::Telegram(_) | Channel::Discord(_) => channel.kind().into(),
    };
    let cursors: Vec<_> = persona.profile.channels.values().map(cursor).collect();
    gateway.hub.snapshot(&whole).await?;
    let transferred = Transfer { persona: id, cursors: &cursors, import: None }.run(&whole, &hub)?;
    writer.add(&format!("memory/{HUB_FILE}"), &hub)?;
    gateway.histories.of(id).await?.snapshot(&history, &whole, store::now()).await?;
    writer.add(&format!("memory/{id}/{HISTORY_FILE}"), &history)?;
    for folder in ["personas", "memory"] {
        let files = workspace.plain_files(&Path::new(folder).join(id), &mut writer.tally.left_out)?;
        files.iter().try_for_each(|name| writer.add_plain(name))?;
    }
    let left_out =
        writer.finish()?.left_out.iter().map(|path| format!("{}, which is no file", path.display())).collect();

    gateway.hub.disown_key(persona.key()).await?;
    gateway.personas.delete(persona)?;
    gateway.hub.delete_exported(id.into()).await?;
    gateway.histories.remove(id).await?;
    Ok(Moved::new(persona, transferred, left_out))
}

/// Imports a persona from an exported file. An interrupted import is completed by running it again.
pub(crate) async fn import(gateway: &Gateway, file: &Path, identity: Option<&Path>) -> Result<Moved> {
    let (workspace, _stopped) = (&gateway.workspace, while_stopped(gateway).await?);
    let unpacked = archive::unpack(PERSONA, file, identity, &workspace.memory(), &ProgressBar::hidden()).await;
    let Unpacked { scratch, manifest, .. } = unpacked.context("nothing was imported")?;
    let folder = fs::read_dir(scratch.path().join("personas"))?.next().context("it holds no persona")??.path();
    let id = folder.file_name().and_then(|name| name.to_str()).context("it holds no persona")?;
    ensure!(!workspace.personas().join(id).exists(), "the persona {id} is here already");

    let (memory, mark) = (scratch.path().join("memory"), manifest.get(&format!("memory/{HUB_FILE}")));
    let mark = mark.context("it holds no store")?;
    let mut transferred = Transferred::default();
    if gateway.hub.state::<String>(&import_mark(id)).await?.as_ref() != Some(mark) {
        let left = workspace.memory_of(id);
        ensure!(!left.exists(), "{} holds an earlier history of this persona; move it away first", left.display());
        // The owner must be known first, or an imported person who has the owner's address would become the admin.
        crate::identity::mirror_files(gateway).await?;
        let transfer = Transfer {
            persona: id,
            cursors: &["imap".into(), "telegram".into(), "discord".into()],
            import: Some(mark),
        };
        transferred = transfer.run(&memory.join(HUB_FILE), &workspace.memory().join(HUB_FILE))?;
    }
    if !workspace.memory_of(id).exists() {
        fs::rename(memory.join(id), workspace.memory_of(id))?;
        fs::File::open(workspace.memory())?.sync_all()?;
    }
    // Move the persona's folder last, because a gateway accepts mail for a persona as soon as its folder exists.
    let (persona, refused) = gateway.personas.adopt(&folder)?;
    Ok(Moved::new(&persona, transferred, refused))
}
