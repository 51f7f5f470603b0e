//! One copy in the Sent folder for each mail that has left, whether we put it there or the provider does.

use std::time::Duration;

use super::connect::{Session, within};
use super::folder;
use crate::channels::connector::{Connector, Trouble};
use crate::config::Account;

/// How long a provider is given to file its own copy.
const PROVIDERS_TIME: Duration = Duration::from_secs(60);

/// Microsoft files a shared mailbox's mail under the delegate, and in the mailbox itself only if it is set to.
pub fn may_lack_copy(connector: &Connector, account: &Account) -> bool {
    !connector.options.provider_files_sent_mail(account) || connector.options.delegate.is_some()
}

/// The session has `folder` open.
pub async fn add_missing(
    session: &mut Session,
    connector: &Connector,
    account: &Account,
    folder: &str,
) -> Result<(), Trouble> {
    let hub = &connector.gateway.hub;
    for (parcel, message_id, age) in hub.waiting_sent_copies(&folder::key(account, "")).await? {
        let may_yet_come = connector.options.provider_files_sent_mail(account) && age < PROVIDERS_TIME;
        let settle = async {
            for id in std::iter::once(message_id).chain(hub.given_ids(&parcel).await?) {
                if !folder::with_id(session, &id).await?.is_empty() {
                    return Ok(true);
                }
            }
            if let Some(raw) = hub.original(&parcel).await?.filter(|_| !may_yet_come) {
                within(session.append(folder, Some("(\\Seen)"), None, &raw)).await?;
            }
            Ok(!may_yet_come)
        };
        // A full mailbox must not stop the answering.
        match connector.or_give_up(settle.await)? {
            Some(false) => continue,
            Some(true) => {}
            None => tracing::warn!(id = parcel, "no copy was put in the Sent folder"),
        }
        hub.finish_sent_copy(parcel).await?;
    }
    Ok(())
}
