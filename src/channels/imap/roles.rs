//! Finds the Sent and Drafts folders.

use async_imap::types::NameAttribute;
use futures_util::TryStreamExt;

use super::connect::{Session, within};
use crate::channels::connector::Trouble;
use crate::config::{Account, MailboxOptions};

/// Common folder names, for servers that do not mark special-use folders (RFC 6154).
const USUAL_SENT: [&str; 10] = [
    "Sent",
    "Sent Items",
    "Sent Messages",
    "Sent Mail",
    "Gesendet",
    "Gesendete Elemente",
    "Envoyés",
    "Éléments envoyés",
    "Enviados",
    "Elementos enviados",
];
const USUAL_DRAFTS: [&str; 4] = ["Drafts", "Entwürfe", "Brouillons", "Borradores"];

pub async fn sent(session: &mut Session, account: &Account) -> Result<String, Trouble> {
    let found = find(session, account.sent_folder.as_deref(), NameAttribute::Sent, &USUAL_SENT).await?;
    found.ok_or(Trouble::Refused("no folder is marked for sent mail; name one with --sent-folder".into()))
}

/// Returns the name of the Drafts folder, or `None` if copying drafts is off and no old copies remain to be removed.
pub async fn drafts(
    session: &mut Session,
    options: &MailboxOptions,
    has_copies: bool,
) -> Result<Option<String>, Trouble> {
    if !options.drafts && !has_copies {
        return Ok(None);
    }
    let found = find(session, options.drafts_folder.as_deref(), NameAttribute::Drafts, &USUAL_DRAFTS).await?;
    found.map(Some).ok_or(Trouble::Refused("no folder is marked for drafts; name one with --drafts-folder".into()))
}

async fn find(
    session: &mut Session,
    given: Option<&str>,
    mark: NameAttribute<'static>,
    usual: &[&str],
) -> Result<Option<String>, Trouble> {
    if let Some(name) = given {
        return Ok(Some(encode_mailbox_name(name.trim())));
    }
    let folders: Vec<_> = within(async { session.list(Some(""), Some("*")).await?.try_collect().await }).await?;
    // The library reports a broken connection as an empty response, not as an error.
    if folders.is_empty() {
        return Err(async_imap::error::Error::ConnectionLost.into());
    }
    let is_usual = |name: &str| {
        let name = ["INBOX.", "INBOX/"].iter().find_map(|root| name.strip_prefix(root)).unwrap_or(name);
        usual.iter().any(|usual| encode_mailbox_name(usual).eq_ignore_ascii_case(name))
    };
    let marked = folders.iter().find(|folder| folder.attributes().contains(&mark));
    Ok(marked.or_else(|| folders.iter().find(|folder| is_usual(folder.name()))).map(|folder| folder.name().into()))
}

/// Encodes a folder name in IMAP's modified UTF-7 (RFC 3501 §5.1.3). An ASCII name is left alone, because it may be
/// encoded already.
fn encode_mailbox_name(name: &str) -> String {
    if name.is_ascii() { name.into() } else { utf7_imap::encode_utf7_imap(name.into()) }
}
