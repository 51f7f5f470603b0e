//! Makes sure that each sent mail has exactly one copy in the Sent folder, filed by us or by the provider.

use std::time::Duration;

use super::connect::{Session, within};
use super::folder;
use crate::channels::connector::{Connector, Trouble};
use crate::config::Account;

/// How long a provider is given to file its own copy.
const PROVIDERS_TIME: Duration = Duration::from_secs(60);

/// Returns whether we may have to file the copy ourselves. By default, Microsoft files a shared mailbox's mail only in
/// the delegate's Sent folder.
pub fn may_lack_copy(connector: &Connector, account: &Account) -> bool {
    !connector.options.provider_files_sent_mail(account) || connector.options.delegate.is_some()
}

/// Appends the queued copies that the provider has not filed. The session must have `folder` open.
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
        // A full mailbox must not stop mail from being answered.
        match connector.or_give_up(settle.await)? {
            Some(false) => continue,
            Some(true) => {}
            None => tracing::warn!(id = parcel, "no copy was put in the Sent folder"),
        }
        hub.finish_sent_copy(parcel).await?;
    }
    Ok(())
}
