//! A mailbox at a provider: read over IMAP, and answered through its SMTP submission server.

mod connect;
mod drafts;
mod folder;
mod oauth;
mod roles;
mod sent;
mod watch;

use postal::address::Address;
use postal::deliver::Smarthost;
use postal::retry::Failure;

pub(crate) use self::oauth::is_protected;
pub use self::watch::{listen, skip_backlog};
use super::connector::{Connector, Trouble};
use crate::config::{Account, Channel};
use crate::contact::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::store::{self, Parcel, Progress, Purpose, insist};

enum Credential {
    Password(String),
    AccessToken(String),
}

async fn credential(connector: &Connector, account: &Account) -> Result<Credential, Trouble> {
    match (&account.password_env, &account.token_env, &account.token_url) {
        (Some(variable), None, None) => Ok(Credential::Password(connector.secret(variable)?)),
        (None, Some(variable), None) => Ok(Credential::AccessToken(connector.secret(variable)?)),
        (None, Some(variable), Some(url)) => {
            Ok(Credential::AccessToken(oauth::access_token(connector, account, url, variable).await?))
        }
        _ => Err(Trouble::Refused("a mailbox has either passwordEnv or tokenEnv".into())),
    }
}

async fn smarthost<'a>(connector: &'a Connector, account: &Account) -> Result<&'a Smarthost, Trouble> {
    // A shared mailbox has no SMTP login of its own, so its delegate logs in.
    let name = connector.options.delegate.as_deref().map_or(account.username(), str::trim).to_owned();
    let (secret, is_token) = match credential(connector, account).await? {
        Credential::Password(password) => (password, false),
        Credential::AccessToken(token) => (token, true),
    };
    if let Some(known) = connector.smarthost.get() {
        known.renew_credentials(name, secret);
        return Ok(known);
    }
    let new = Smarthost::new(account.smtp.as_str(), account.address.domain(), Some((name, secret)));
    let new = new.map_err(|error| Trouble::Refused(error.to_string()))?.for_one_mailbox();
    Ok(connector.smarthost.get_or_init(|| if is_token { new.with_xoauth2() } else { new }))
}

pub async fn check(connector: &Connector, account: &Account) -> Result<String, Trouble> {
    let smarthost = smarthost(connector, account).await?;
    let mut session = connect::log_in(connector, account).await?;
    roles::sent(&mut session, account).await?;
    roles::drafts(&mut session, &connector.options, false).await?;
    smarthost.check().await?;
    Ok(account.address.to_string())
}

/// Returns whether this gateway has ever read a mailbox with this address.
pub async fn has_watched(gateway: &Gateway, address: &Address) -> store::Result<bool> {
    Ok(gateway.hub.cursor::<folder::Position>(&folder::key_at(address, folder::INBOX)).await?.is_some())
}

/// Returns how many of the persona's drafts have a copy in this mailbox's Drafts folder.
pub(crate) async fn count_copies(gateway: &Gateway, account: &Account) -> store::Result<usize> {
    Ok(gateway.hub.copies(&folder::key(account, "")).await?.len())
}

/// Calls `take` with the latest `limit` mails in the Sent folder, without changing the mailbox.
pub(crate) async fn read_sent(
    connector: &Connector,
    account: &Account,
    limit: usize,
    mut take: impl FnMut(&[u8]),
) -> Result<(), Trouble> {
    let mut session = connect::log_in(connector, account).await?;
    let name = roles::sent(&mut session, account).await?;
    connect::within(session.examine(name)).await?;
    let search = format!("UNDELETED SMALLER {}", connector.gateway.config.smtp.max_message_size);
    let mut uids = Vec::from_iter(connect::within(session.uid_search(search)).await?);
    uids.sort_unstable();
    for uid in uids.into_iter().rev().take(limit) {
        take(&folder::fetch(&mut session, uid, true).await?);
    }
    Ok(())
}

pub async fn submit(connector: &Connector, parcel: &Parcel) -> Vec<(Contact, Progress)> {
    let Channel::Imap(account) = &connector.channel else { return Vec::new() };
    let to: Vec<Address> = parcel.recipients.iter().filter_map(|contact| contact.address().parse().ok()).collect();
    if let Err(trouble) = drafts::check_unsent(connector, account, parcel).await {
        let progress = Progress::Failed(trouble.into());
        return parcel.recipients.iter().map(|to| (to.clone(), progress.clone())).collect();
    }
    let outcomes = match smarthost(connector, account).await {
        Ok(smarthost) => {
            let receipt = smarthost.submit(Some(&account.address), &to, &parcel.body).await;
            insist(|| connector.gateway.hub.record_given_id(&parcel.id, receipt.given_id.clone())).await;
            receipt.outcomes
        }
        Err(trouble) => vec![Err(Failure::from(trouble)); to.len()],
    };
    let is_sent = outcomes.iter().any(Result::is_ok);
    if is_sent && parcel.purpose != Purpose::Notice && sent::may_lack_copy(connector, account) {
        // The copy is queued as separate work, so that a failure to file it never sends the mail again.
        let key = folder::key(account, "");
        insist(|| connector.gateway.hub.queue_sent_copy(&parcel.id, &key)).await;
        connector.wake.notify_one();
    }
    connector.report_sending(outcomes.iter().find_map(|outcome| outcome.as_ref().err()).filter(|_| !is_sent)).await;
    to.iter().zip(outcomes).map(|(to, outcome)| (Contact::new(EMAIL, to.as_str()), outcome.into())).collect()
}

/// Returns the prefix of the keys of this mailbox's cursors.
pub(crate) fn cursor_prefix(account: &Account) -> String {
    folder::key(account, "")
}
