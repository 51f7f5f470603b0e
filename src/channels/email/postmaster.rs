//! `postmaster@` reaches the owner (RFC 5321 §4.5.1).

use std::time::Duration;

use anyhow::Result;
use data_encoding::HEXLOWER;

use super::{is_ours, maildir};
use crate::gateway::Gateway;
use crate::mail::{Attachment, Mail};
use crate::outgoing;

const DEDUPE_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const EXCERPT_CHARS: usize = 10_000;

/// Forwards the mail to the owner as an attachment, because its original From would fail DMARC if sent from here.
pub async fn forward(gateway: &Gateway, mail: &Mail, raw: &[u8], fingerprint: &[u8]) -> Result<()> {
    let (key, from) = (HEXLOWER.encode(fingerprint), mail.from.as_ref().map(|from| &from.address));
    // Our own mail is not forwarded, because that would loop if the owner's address leads back here.
    let owner = gateway.config.owner.as_ref().filter(|_| !from.is_some_and(|from| is_ours(gateway, from)));
    let parcel = owner.zip(gateway.personas.all().first()).map(|(owner, persona)| {
        let excerpt: String = mail.text.chars().take(EXCERPT_CHARS).collect();
        let text = outgoing::verbatim(&format!("From: {}\n\n{excerpt}", from.map_or("nobody", |from| from.as_str())));
        let original = Attachment {
            name: "original.eml".into(),
            media_type: "message/rfc822".into(),
            charset: None,
            bytes: raw.into(),
        };
        outgoing::notice(persona, owner, &format!("For postmaster: {}", mail.subject), text, vec![original])
    });
    let subject = match parcel {
        Some(_) => "Mail for postmaster was forwarded to the owner",
        None => {
            maildir::deliver(gateway.workspace.maildir(), &key, raw).await?;
            "Mail for postmaster is in maildir/new"
        }
    };
    gateway.hub.notice(format!("postmaster {key}"), DEDUPE_FOR, subject.into(), parcel).await?;
    Ok(())
}
