//! Mail for `postmaster`, `abuse` and the other role names reaches the operator.

use std::io;
use std::sync::Arc;

use mail_builder::MessageBuilder;
use mail_builder::headers::raw::Raw;
use postal::address::Address;
use postal::frame::random_id;
use postal::retry::Failure;

use crate::letters::Mail;
use crate::shared::{Relay, off_thread};
use crate::store::{OwnMail, Result};

/// The folder in which this mail is saved if no `operator` address is configured.
const FOLDER: &str = "postmaster";
const MAX_FILES: usize = 1000;

/// Forwards a mail to the operator, or saves it to a file. Returns false if too much such mail is already waiting.
pub async fn forward(relay: &Arc<Relay>, mail: &Arc<Mail>, recipients: Vec<Address>) -> Result<bool> {
    let (shared, mail, own) = (relay.clone(), mail.clone(), format!("postmaster@{}", relay.config.mail_domain));
    // If the operator's address leads back to this relay, save the mail to a file to avoid a loop.
    let came_back = mail.proof.author.as_ref().is_some_and(|author| author.folded() == own);
    let Some(recipient) = relay.config.operator.clone().filter(|_| !came_back) else {
        return off_thread(move || keep(&shared, &mail.raw)).await?.map_err(Failure::temporary);
    };
    // Attach the original to a new mail, because the original's From would fail DMARC when sent from this host.
    let wrap = move || {
        let role = recipients.first().map_or("postmaster", Address::name);
        let author = mail.proof.author.as_ref().map_or("an unknown sender", Address::as_str);
        let raw = MessageBuilder::new()
            .from(own.as_str())
            .to(recipient.as_str())
            .subject(format!("For {role}, from {author}"))
            .message_id(format!("{}@{}", random_id(), shared.config.mail_domain))
            .header("Auto-Submitted", Raw::new("auto-generated"))
            .text_body(format!("The attached mail came for {role} ({}).\n", mail.proof.summary))
            .attachment("application/octet-stream", "original.eml", mail.raw.as_slice())
            .write_to_vec();
        raw.map(|raw| OwnMail { recipient, raw })
    };
    let wrapped = off_thread(wrap).await?.map_err(Failure::temporary)?;
    let taken = relay.store.enqueue(wrapped, relay.config.limits.bytes_per_key).await?;
    relay.queued.notify_one();
    Ok(taken)
}

pub fn keep(relay: &Relay, raw: &[u8]) -> io::Result<bool> {
    let folder = relay.workspace.join(FOLDER);
    postal::files::create_private_dir(&folder)?;
    let sizes: Vec<u64> = folder.read_dir()?.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).collect();
    if sizes.len() >= MAX_FILES || sizes.iter().sum::<u64>() >= relay.config.limits.bytes_per_key {
        return Ok(false);
    }
    let path = folder.join(format!("{}-{}.eml", postal::db::now(), random_id()));
    postal::files::write_secret(&path, raw)?;
    tracing::warn!(file = %path.display(), "kept mail for the operator; set `operator` in relay.toml to be sent it");
    Ok(true)
}
