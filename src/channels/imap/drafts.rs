//! Keeps copies of the persona's drafts in the Drafts folder, for a team that works in its mail client.

use std::time::Duration;

use futures_util::TryStreamExt;
use postal::retry::Failure;

use super::connect::{Session, within};
use super::folder;
use crate::channels::connector::{Connector, Trouble};
use crate::config::Account;
use crate::envelope::{MailRoute, Route, Said};
use crate::mail::Mail;
use crate::outgoing;
use crate::persona::Persona;
use crate::store::{self, Draft, DraftCopy, Parcel, Proposal};

/// The store is polled, because other processes can also approve or reject drafts.
const LOOK_PERIOD: Duration = Duration::from_secs(2);
const CHECKS: u32 = 100;
const CHECK_PAUSE: Duration = Duration::from_millis(200);
/// A mail whose first letters match this many letters of a draft is taken to be that draft.
const TELLING_LETTERS: usize = 60;

pub struct Drafts<'a> {
    pub connector: &'a Connector,
    pub account: &'a Account,
    pub folder: String,
}

/// Fails unless it is certain that no colleague has sent the same draft from the mailbox.
pub async fn check_unsent(connector: &Connector, account: &Account, parcel: &Parcel) -> Result<(), Trouble> {
    for _ in 0..CHECKS {
        match connector.gateway.hub.copy_behind(&parcel.id, &folder::key(account, "")).await? {
            DraftCopy::Gone => return Ok(()),
            DraftCopy::Sent => {
                return Err(Failure::permanent("a colleague had sent this draft from the mailbox").into());
            }
            DraftCopy::Unchecked => connector.wake.notify_one(),
        }
        tokio::time::sleep(CHECK_PAUSE).await;
    }
    Err(Trouble::temporary("the mailbox must be read first, since a colleague may have sent this draft from there"))
}

impl Drafts<'_> {
    /// Adds the copies that are missing, and removes those that must no longer be sent.
    pub async fn update(&self, session: &mut Session, persona: &Persona, outdated: Vec<String>) -> Result<(), Trouble> {
        let (hub, key) = (&self.connector.gateway.hub, self.key());
        let (new, _) = self.changes().await?;
        if new.is_empty() && outdated.is_empty() {
            return Ok(());
        }
        // A full or missing folder must not stop mail from being answered. Drafts can still be decided elsewhere.
        for draft in outdated {
            if self.connector.or_give_up(self.remove(session, &draft).await)?.is_none() {
                self.report_failure().await;
            }
            hub.forget_copy(&key, &draft).await?;
        }
        for draft in new {
            hub.note_copy(&key, &draft.id, false).await?;
            if self.connector.or_give_up(self.add(session, persona, &draft).await)?.is_none() {
                self.report_failure().await;
            }
            hub.note_copy(&key, &draft.id, true).await?;
        }
        Ok(())
    }

    /// Waits until there is something for [`Self::update`] to do.
    pub async fn changed(&self) {
        loop {
            tokio::time::sleep(LOOK_PERIOD).await;
            if self.changes().await.is_ok_and(|(new, outdated)| !new.is_empty() || !outdated.is_empty()) {
                return;
            }
        }
    }

    /// Returns the unsent draft that answers the same message as `mail` and goes to the same person.
    pub async fn answering_as(&self, mail: &Mail) -> store::Result<Option<Draft>> {
        let answers_same = |route: &MailRoute| {
            route.in_reply_to == mail.in_reply_to
                && route.to.iter().any(|to| mail.to.iter().chain(&mail.cc).any(|got| got.address == to.address))
        };
        let is_it = |draft: &Draft| self.reply_in(draft).is_some_and(|(route, _)| answers_same(route));
        Ok(self
            .connector
            .gateway
            .hub
            .sendable_drafts(&self.connector.persona, &self.key())
            .await?
            .into_iter()
            .rfind(is_it))
    }

    /// Returns whether `mail` is `draft`, perhaps edited, rather than a colleague's own answer. This may change the
    /// session's selected folder.
    pub async fn was_sent_as(&self, session: &mut Session, draft: &Draft, mail: &Mail) -> Result<bool, Trouble> {
        let letters =
            |text: &str| -> String { text.chars().filter(|c| c.is_alphanumeric()).take(TELLING_LETTERS).collect() };
        let begins_alike = self.reply_in(draft).is_some_and(|(_, said)| letters(&said.text) == letters(&mail.new_text));
        if begins_alike || mail.message_id.as_ref() == Some(&self.message_id(&draft.id)) {
            return Ok(true);
        }
        if !self.connector.gateway.hub.copies(&self.key()).await?.contains(&draft.id) {
            return Ok(false);
        }
        // Most clients give an edited draft a new id, but all remove the old copy, so a missing copy means it was sent.
        within(session.examine(&self.folder)).await?;
        Ok(folder::with_id(session, &self.message_id(&draft.id)).await?.is_empty())
    }

    /// Returns the drafts that need a copy, and the ids of the drafts whose copy must be removed.
    pub async fn changes(&self) -> store::Result<(Vec<Draft>, Vec<String>)> {
        let (hub, key) = (&self.connector.gateway.hub, self.key());
        if !self.connector.options.drafts {
            return Ok((Vec::new(), hub.copies(&key).await?));
        }
        let mut new = hub.drafts_to_copy(&self.connector.persona, &key).await?;
        new.retain(|draft| self.reply_in(draft).is_some());
        Ok((new, hub.outdated_copies(&key).await?))
    }

    async fn add(&self, session: &mut Session, persona: &Persona, draft: &Draft) -> Result<(), Trouble> {
        let (Some((route, said)), id) = (self.reply_in(draft), self.message_id(&draft.id)) else { return Ok(()) };
        within(session.examine(&self.folder)).await?;
        // The copy may exist already, if the gateway stopped right after appending it.
        if folder::with_id(session, &id).await?.is_empty() {
            let raw = outgoing::for_mail_client(persona, route, said.clone(), id);
            within(session.append(&self.folder, Some("(\\Draft \\Seen)"), None, &raw)).await?;
        }
        Ok(())
    }

    async fn remove(&self, session: &mut Session, draft: &str) -> Result<(), Trouble> {
        within(session.select(&self.folder)).await?;
        // Without UIDPLUS, expunging would also remove what people have only marked as deleted.
        let can_expunge_one = within(session.capabilities()).await?.has_str("UIDPLUS");
        for uid in folder::with_id(session, &self.message_id(draft)).await? {
            let remove = async {
                let _: Vec<_> = session.uid_store(uid.to_string(), "+FLAGS (\\Deleted)").await?.try_collect().await?;
                if can_expunge_one {
                    let _: Vec<_> = session.uid_expunge(uid.to_string()).await?.try_collect().await?;
                }
                Ok(())
            };
            within(remove).await?;
        }
        Ok(())
    }

    async fn report_failure(&self) {
        let text = "It may lack a draft, or hold one that has been decided. `protege draft list` shows what waits.";
        self.connector.notify("drafts", "The Drafts folder cannot be changed".into(), text.into()).await;
    }

    /// Returns the draft's route and content, or `None` unless the draft is a mail from this mailbox.
    fn reply_in<'d>(&self, draft: &'d Draft) -> Option<(&'d MailRoute, &'d Said)> {
        match (&draft.envelope.route, &draft.proposal) {
            (Some(Route::Mail(route)), Proposal::Reply(said)) if self.account.has(&route.from) => Some((route, said)),
            _ => None,
        }
    }

    fn message_id(&self, draft: &str) -> String {
        let digest = data_encoding::HEXLOWER.encode(&crate::mail::fingerprint(draft.as_bytes())[..16]);
        format!("<draft-{digest}@{}>", self.account.address.domain())
    }

    fn key(&self) -> String {
        folder::key(self.account, "")
    }
}
