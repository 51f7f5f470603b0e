//! Raw mail and attachments, and the short-lived links by which they are fetched without a key.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use data_encoding::BASE64URL_NOPAD;
use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::views::{self, AttachmentView};
use crate::gateway::Gateway;
use crate::mail::{self, Attachment};
use crate::operations::{NotFound, not_found, threads};
use crate::persona::Persona;
use crate::store::{Direction, ListedMail, Record};

const LIFETIME: TimeDelta = TimeDelta::minutes(15);

#[derive(Serialize, Deserialize)]
pub enum Download {
    Raw { message: String },
    Attachment { persona: String, message: String, number: usize },
    DraftFile { draft: String, file: String },
}

#[derive(Serialize, JsonSchema)]
pub struct SignedUrl {
    download_url: String,
    expires_at: DateTime<Utc>,
}

#[derive(Serialize, JsonSchema)]
pub struct AttachmentLink {
    #[serde(flatten)]
    pub attachment: AttachmentView,
    #[serde(flatten)]
    pub link: SignedUrl,
}

#[derive(Serialize, JsonSchema)]
pub struct RawLink {
    message_id: String,
    size: u32,
    #[serde(flatten)]
    link: SignedUrl,
}

async fn signer(gateway: &Gateway, claim: &str) -> Result<Hmac<Sha256>> {
    Ok(Hmac::<Sha256>::new_from_slice(gateway.hub.link_secret().await?.as_bytes())?.chain_update(claim))
}

impl Download {
    /// Returns a signed link that expires. The URL is `base` with the token appended.
    pub async fn link(&self, gateway: &Gateway, base: &str) -> Result<SignedUrl> {
        let expires_at = Utc::now() + LIFETIME;
        let claim = BASE64URL_NOPAD.encode(&serde_json::to_vec(&(expires_at.timestamp(), self))?);
        let signature = BASE64URL_NOPAD.encode(&signer(gateway, &claim).await?.finalize().into_bytes());
        Ok(SignedUrl { download_url: format!("{base}{claim}.{signature}"), expires_at })
    }

    pub async fn by_token(gateway: &Gateway, token: &str) -> Result<Self> {
        let (claim, signature) = token.split_once('.').unwrap_or_default();
        let [signature, content] =
            [signature, claim].map(|text| BASE64URL_NOPAD.decode(text.as_bytes()).unwrap_or_default());
        let is_ours = signer(gateway, claim).await?.verify_slice(&signature).is_ok();
        let claimed = is_ours.then(|| serde_json::from_slice::<(i64, Self)>(&content).ok()).flatten();
        let current = claimed.filter(|(expires_at, _)| *expires_at > Utc::now().timestamp());
        Ok(current.ok_or(NotFound("this link is wrong or has expired; ask for a new one".into()))?.1)
    }

    pub async fn content(&self, gateway: &Gateway) -> Result<Attachment> {
        match self {
            Self::Raw { message } => {
                let bytes = gateway.hub.original(message).await?.ok_or(not_found("raw mail"))?;
                Ok(Attachment {
                    name: format!("{message}.eml"),
                    media_type: "message/rfc822".into(),
                    charset: None,
                    bytes,
                })
            }
            Self::Attachment { persona, message, number } => {
                let record = threads::message(gateway, persona, message).await?;
                Ok(files_of(gateway, persona, &record, Some(*number)).await?.pop().ok_or(not_found("attachment"))?)
            }
            Self::DraftFile { draft, file } => {
                let files = gateway.hub.agent_draft(draft).await?.into_iter().flat_map(|draft| draft.content.files);
                let found = files.into_iter().find(|it| it.id == *file).zip(gateway.hub.draft_file(file).await?);
                let (file, bytes) = found.ok_or(not_found("attachment"))?;
                Ok(Attachment { name: file.name, media_type: file.media_type, charset: file.charset, bytes })
            }
        }
    }
}

/// Loads all of a message's attachments, or only the one with the index `only`.
pub async fn files_of(
    gateway: &Gateway,
    persona: &str,
    record: &Record,
    only: Option<usize>,
) -> Result<Vec<Attachment>> {
    let raw = gateway.hub.original(&record.id).await?.unwrap_or_default();
    let mut in_raw =
        tokio::task::spawn_blocking(move || mail::read(&raw).map(|mail| mail.attachments).unwrap_or_default()).await?;
    let mut files = Vec::new();
    for (number, file) in record.message.attachments.iter().enumerate() {
        // A sent mail's record lists the files as the caller gave them. Parsing the raw mail may give other names, so
        // those files are matched by size alone.
        let is_it = |found: &Attachment| {
            found.bytes.len() == file.size && (found.name == file.name || record.direction == Direction::Outbound)
        };
        let found = in_raw.iter().position(is_it).map(|place| in_raw.remove(place));
        if only.is_none_or(|only| only == number) {
            let (charset, bytes) = match found {
                Some(found) => (found.charset, found.bytes),
                None => (None, threads::attachment(gateway, persona, &record.id, number).await?.1),
            };
            files.push(Attachment { name: file.name.clone(), media_type: file.media_type.clone(), charset, bytes });
        }
    }
    Ok(files)
}

/// Finds the attachment with this id among `mails`, and returns it with a download link.
pub async fn attachment(
    gateway: &Gateway,
    persona: &Persona,
    mails: Vec<ListedMail>,
    id: &str,
    base: &str,
) -> Result<AttachmentLink> {
    let place =
        |mail: ListedMail| Some((views::attachments(&mail).iter().position(|file| file.attachment_id == id)?, mail));
    let (number, mail) = mails.into_iter().find_map(place).ok_or(not_found("attachment"))?;
    let download = Download::Attachment { persona: persona.id().into(), message: mail.record.id.clone(), number };
    let described =
        views::messages(gateway, persona, &[mail]).await?.pop().and_then(|message| message.item.attachments);
    let attachment = described.into_iter().flatten().nth(number).ok_or(not_found("attachment"))?;
    Ok(AttachmentLink { attachment, link: download.link(gateway, base).await? })
}

pub async fn raw(gateway: &Gateway, ListedMail { record, message_id, .. }: ListedMail, base: &str) -> Result<RawLink> {
    let size = gateway.hub.sizes_and_deliveries(vec![record.id.clone()]).await?.pop().map_or(0, |(size, _)| size);
    anyhow::ensure!(size > 0, NotFound("the raw mail has been erased, or was never kept".into()));
    Ok(RawLink { message_id, size, link: Download::Raw { message: record.id }.link(gateway, base).await? })
}
