//! A mailbox at a provider: read over IMAP, and answered through its SMTP submission server.

mod connect;
mod folder;
mod oauth;
mod watch;

use postal::address::Address;
use postal::deliver::Smarthost;
use postal::retry::Failure;

pub use self::watch::{listen, skip_backlog};
use super::link::{Link, Trouble};
use crate::config::{Account, Channel};
use crate::contact::{Contact, EMAIL};
use crate::gateway::Gateway;
use crate::store::{self, Parcel, Progress, Purpose, insist};

enum Credential {
    Password(String),
    AccessToken(String),
}

async fn credential(link: &Link, account: &Account) -> Result<Credential, Trouble> {
    match (&account.password_env, &account.token_env, &account.token_url) {
        (Some(variable), None, None) => Ok(Credential::Password(link.secret(variable)?)),
        (None, Some(variable), None) => Ok(Credential::AccessToken(link.secret(variable)?)),
        (None, Some(variable), Some(url)) => {
            Ok(Credential::AccessToken(oauth::access_token(link, account, url, variable).await?))
        }
        _ => Err(Trouble::Refused("a mailbox has either passwordEnv or tokenEnv".into())),
    }
}

async fn smarthost(link: &Link, account: &Account) -> Result<Smarthost, Trouble> {
    let open = |secret| {
        Smarthost::new(account.smtp.as_str(), account.address.domain(), Some((account.username().into(), secret)))
    };
    let smarthost = match credential(link, account).await? {
        Credential::Password(password) => open(password),
        Credential::AccessToken(token) => open(token).map(Smarthost::with_xoauth2),
    };
    smarthost.map_err(|error| Trouble::Refused(error.to_string()))
}

pub async fn check(link: &Link, account: &Account) -> Result<String, Trouble> {
    let smarthost = smarthost(link, account).await?;
    folder::find_sent(&mut connect::log_in(link, account).await?, account).await?;
    smarthost.check().await?;
    Ok(account.address.to_string())
}

/// Whether a mailbox with this address has ever been read here.
pub async fn has_watched(gateway: &Gateway, address: &Address) -> store::Result<bool> {
    Ok(gateway.hub.cursor::<folder::Position>(&folder::key_at(address, folder::INBOX)).await?.is_some())
}

pub async fn submit(link: &Link, parcel: &Parcel) -> Vec<(Contact, Progress)> {
    let Channel::Imap(account) = &link.channel else { return Vec::new() };
    let to: Vec<Address> = parcel.recipients.iter().filter_map(|contact| contact.address().parse().ok()).collect();
    let outcomes = match smarthost(link, account).await {
        Ok(smarthost) => smarthost.send(Some(&account.address), &to, &parcel.body).await,
        Err(trouble) => vec![Err(Failure::from(trouble)); to.len()],
    };
    let is_sent = outcomes.iter().any(Result::is_ok);
    if is_sent && parcel.purpose != Purpose::Notice {
        // Apart from the sending, so that a failure of the one never repeats the other.
        let key = folder::key(account, "");
        insist(|| link.gateway.hub.queue_sent_copy(&parcel.id, &key)).await;
        link.wake.notify_one();
    }
    link.report_sending(outcomes.iter().find_map(|outcome| outcome.as_ref().err()).filter(|_| !is_sent)).await;
    to.iter().zip(outcomes).map(|(to, outcome)| (Contact::new(EMAIL, to.as_str()), outcome.into())).collect()
}
