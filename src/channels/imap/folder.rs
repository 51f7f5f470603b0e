//! Finds the new mail in one folder. Folders are opened read-only, so unread mail stays unread for the team.

use async_imap::types::Fetch;
use chrono::{DateTime, TimeDelta, Utc};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::connect::{Session, within};
use crate::channels::connector::{Connector, Trouble};
use crate::config::Account;
use crate::envelope::Cursor;

pub const INBOX: &str = "INBOX";
/// A margin for clock skew, and for mail that took a while to reach the folder.
const LEEWAY: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// The folder's UIDVALIDITY. Stored UIDs are valid only while it stays the same.
    validity: Option<u32>,
    next_uid: u32,
    /// Mail that the server received before this time is skipped even if its UID is new, since it was only moved here.
    floor: DateTime<Utc>,
    /// All mail received before this time has been handled, or is backlog.
    seen_until: DateTime<Utc>,
    bound_at: DateTime<Utc>,
}

impl Position {
    /// Returns a position that marks the backlog by time alone, for use until the server's UIDs are known.
    pub fn now() -> Self {
        let now = Utc::now();
        Self { validity: None, next_uid: 1, floor: now, seen_until: now, bound_at: now }
    }
}

pub struct Listed {
    pub uid: u32,
    pub size: usize,
    received: Option<DateTime<Utc>>,
}

/// The folder that the session has open.
pub struct Folder {
    key: String,
    position: Position,
    /// The new mails, oldest first.
    pub new: Vec<Listed>,
}

/// Returns the key of the folder's cursor. The key for Sent omits the folder's name, so that it survives a rename.
pub fn key(account: &Account, folder: &str) -> String {
    key_at(&account.address, folder)
}

pub fn key_at(mailbox: &postal::address::Address, folder: &str) -> String {
    let name = if folder == INBOX { INBOX } else { "" };
    let digest = crate::mail::fingerprint(mailbox.folded().as_bytes());
    format!("imap {} {name}", data_encoding::HEXLOWER.encode(&digest[..8]))
}

/// Moves the cursor to the end of the folder, so that all existing mail counts as backlog.
pub async fn start_here(
    session: &mut Session,
    connector: &Connector,
    account: &Account,
    name: &str,
) -> Result<(), Trouble> {
    let (state, mut position) = (within(session.examine(name)).await?, Position::now());
    if let Some(next_uid) = state.uid_next {
        (position.validity, position.next_uid, position.floor) =
            (state.uid_validity, next_uid, position.floor - LEEWAY);
    }
    Ok(connector.gateway.hub.advance(vec![Cursor::new(&key(account, name), position)]).await?)
}

impl Folder {
    pub async fn open(
        session: &mut Session,
        connector: &Connector,
        account: &Account,
        name: &str,
    ) -> Result<Self, Trouble> {
        let (hub, key) = (&connector.gateway.hub, key(account, name));
        if hub.cursor::<Position>(&key).await?.is_none() {
            start_here(session, connector, account, name).await?;
        }
        let mut position = hub.cursor(&key).await?.map_or_else(Position::now, |(position, _)| position);
        let state = within(session.examine(name)).await?;
        // The library reports a broken connection as an empty response, not as an error.
        let validity = Some(state.uid_validity.ok_or(async_imap::error::Error::ConnectionLost)?);
        if validity != position.validity {
            // All UIDs have changed, so recent mail is read again. Deduplication drops what was already accepted.
            position = Position {
                validity,
                next_uid: 1,
                floor: position.bound_at.max(position.seen_until - LEEWAY),
                ..position
            };
            hub.advance(vec![Cursor::new(&key, &position)]).await?;
        }
        let mut new = Vec::new();
        if state.exists > 0 && state.uid_next.is_none_or(|next| next > position.next_uid) {
            let listed = |fetch: Fetch| {
                let received = fetch.internal_date().map(|date| date.to_utc());
                Some(Listed { uid: fetch.uid?, size: fetch.size? as usize, received })
            };
            let range = format!("{}:*", position.next_uid);
            let list = async {
                session.uid_fetch(range, "(UID RFC822.SIZE INTERNALDATE)").await?.map_ok(listed).try_collect().await
            };
            new.extend(within::<Vec<_>>(list).await?.into_iter().flatten());
        }
        // A range that ends in `*` always includes the last mail, even if that mail is not new.
        new.retain(|mail| mail.uid >= position.next_uid);
        new.sort_by_key(|mail| mail.uid);
        let last = new.last().map(|mail| mail.uid);
        new.retain(|mail| mail.received.is_none_or(|received| received.timestamp() >= position.floor.timestamp()));
        if let (Some(last), true) = (last, new.is_empty()) {
            hub.advance(vec![Cursor::new(&key, Position { next_uid: last.saturating_add(1), ..position })]).await?;
        }
        Ok(Self { key, position, new })
    }

    /// Returns the cursor that points past `mail`, to be committed together with it.
    pub fn past(&self, mail: &Listed) -> Vec<Cursor> {
        let seen_until = self.position.seen_until.max(mail.received.unwrap_or_default().min(Utc::now()));
        vec![Cursor::new(&self.key, Position { next_uid: mail.uid.saturating_add(1), seen_until, ..self.position })]
    }
}

/// Fetches the whole mail, or only its header, without marking it as read.
pub async fn fetch(session: &mut Session, uid: u32, whole: bool) -> Result<Vec<u8>, Trouble> {
    let query = if whole { "BODY.PEEK[]" } else { "BODY.PEEK[HEADER]" };
    let fetched: Vec<Fetch> =
        within(async { session.uid_fetch(uid.to_string(), query).await?.try_collect().await }).await?;
    let raw = fetched.iter().filter(|fetch| fetch.uid == Some(uid)).find_map(|fetch| fetch.body().or(fetch.header()));
    Ok(postal::wire::with_crlf(raw.ok_or(Trouble::temporary("IMAP: a mail did not arrive"))?).into())
}

/// Returns the UIDs in the open folder whose Message-ID contains `id`. The id is not escaped, so it must be one that we
/// or the provider made.
pub async fn with_id(session: &mut Session, id: &str) -> Result<Vec<u32>, Trouble> {
    Ok(within(session.uid_search(format!("UNDELETED HEADER Message-ID \"{id}\""))).await?.into_iter().collect())
}
