//! Watches a mailbox. Each round reads what customers and colleagues wrote, then updates our copies in Sent and Drafts.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures_util::future::OptionFuture;
use postal::dns::Resolver;
use postal::proof::{MailboxProvider, Proof, TrustedMta};
use postal::smtp::Transaction;

use super::connect::{self, Session, within};
use super::drafts::Drafts;
use super::folder::{self, Folder, INBOX, Listed, Position};
use super::{roles, sent};
use crate::channels::connector::{Connector, Trouble};
use crate::channels::email::{self, ColleaguesMail, Incoming};
use crate::config::{Account, MailProvider};
use crate::envelope::{Arrival, Cursor};
use crate::mail::{self, Kind, Mail};
use crate::outgoing::verbatim;
use crate::persona::Persona;
use crate::store::{self, ArrivalContext, Draft};

/// IDLE reports only on the inbox, so Sent is polled this often, and also before any new mail is accepted.
const ROUND: Duration = Duration::from_secs(30);

pub async fn skip_backlog(connector: &Connector, account: &Account) -> store::Result<()> {
    let by_time = [INBOX, ""].map(|name| Cursor::new(&folder::key(account, name), Position::now()));
    connector.gateway.hub.advance(by_time.into()).await?;
    let by_number = async {
        let mut session = connect::log_in(connector, account).await?;
        let sent = roles::sent(&mut session, account).await?;
        folder::start_here(&mut session, connector, account, INBOX).await?;
        folder::start_here(&mut session, connector, account, &sent).await
    };
    by_number.await.or(Ok(()))
}

pub async fn listen(connector: &Connector, account: &Account) -> Result<Infallible, Trouble> {
    let resolver = Resolver::new(&connector.gateway.config.dns.servers).map_err(Trouble::temporary)?;
    let mut session = connect::log_in(connector, account).await?;
    let can_idle = within(session.capabilities()).await?.has_str("IDLE");
    let has_copies = !connector.gateway.hub.copies(&folder::key(account, "")).await?.is_empty();
    let drafts = roles::drafts(&mut session, &connector.options, has_copies).await?;
    let drafts = drafts.map(|folder| Drafts { connector, account, folder });
    let watch = Watch { connector, account, resolver, sent: roles::sent(&mut session, account).await?, drafts };
    loop {
        watch.round(&mut session).await?;
        connector.report_up(account.address.as_str()).await;
        if !Folder::open(&mut session, connector, account, INBOX).await?.new.is_empty() {
            continue;
        }
        if !can_idle {
            watch.own_work().await;
            continue;
        }
        let mut idle = session.idle();
        within(idle.init()).await?;
        let (news, _interrupt) = idle.wait();
        tokio::select! {
            news = news => drop(news?),
            () = watch.own_work() => {}
        }
        session = within(idle.done()).await?;
    }
}

struct Watch<'a> {
    connector: &'a Connector,
    account: &'a Account,
    resolver: Resolver,
    sent: String,
    drafts: Option<Drafts<'a>>,
}

impl Watch<'_> {
    /// Waits until there is a copy to add or remove, or until the next round is due.
    async fn own_work(&self) {
        tokio::select! {
            _ = tokio::time::timeout(ROUND, self.connector.wake.notified()) => {}
            Some(()) = OptionFuture::from(self.drafts.as_ref().map(Drafts::changed)) => {}
        }
    }

    /// Runs one round. Sent is read before the inbox, so that the persona skips mail that a colleague has answered.
    /// Those answers are filed after the inbox, so that the history stays in order.
    async fn round(&self, session: &mut Session) -> Result<(), Trouble> {
        let Self { connector, account, .. } = self;
        let persona =
            connector.gateway.personas.get(&connector.persona).ok_or(Trouble::temporary("its persona is gone"))?;
        // This must come before Sent is read. Removing an approved draft's copy lets the draft be sent, which is safe
        // only if Sent was checked after the approval.
        let changes = OptionFuture::from(self.drafts.as_ref().map(Drafts::changes)).await.transpose()?;
        let (_, outdated) = changes.unwrap_or_default();
        let (sent, mut answered) = (Folder::open(session, connector, account, &self.sent).await?, Vec::new());
        for listed in &sent.new {
            if let Some(mail) = self.read_colleagues(session, listed, false).await?.map(|(mail, _)| mail)
                && self.draft_answering_as(&mail).await?.is_none()
            {
                let to: Vec<_> = mail.to.into_iter().chain(mail.cc).map(|mailbox| mailbox.address).collect();
                // A new mail to several people is an announcement. It does not answer the replies to it.
                let own_id = mail.message_id.filter(|_| to.len() == 1 || !mail.references.is_empty());
                answered
                    .push(ColleaguesMail { ids: mail.references.into_iter().chain(own_id).collect(), to: Some(to) });
            }
        }
        let inbox = Folder::open(session, connector, account, INBOX).await?;
        for listed in &inbox.new {
            self.take(session, &persona, listed, inbox.past(listed), &answered).await?;
            connector.forget_failed_fetches();
        }
        let sent = Folder::open(session, connector, account, &self.sent).await?;
        for listed in &sent.new {
            let cursors = sent.past(listed);
            match self
                .read_colleagues(session, listed, listed.size <= connector.gateway.config.smtp.max_message_size)
                .await?
            {
                Some((mail, raw)) => {
                    let sent_draft = self.draft_sent_as(session, &mail).await?;
                    let arrival =
                        Arrival { cursors, ..email::sent_by_colleague(&persona, &account.address, &mail, raw) };
                    connector
                        .gateway
                        .accept_under(arrival, ArrivalContext { sent_draft, ..ArrivalContext::default() })
                        .await?;
                }
                None => connector.gateway.hub.advance(cursors).await?,
            }
            connector.forget_failed_fetches();
        }
        sent::add_missing(session, connector, account, &self.sent).await?;
        if let Some(drafts) = &self.drafts {
            drafts.update(session, &persona, outdated).await?;
        }
        // Tries that were spent on the Sent and Drafts folders must not be missing for the next mail.
        connector.forget_failed_fetches();
        Ok(())
    }

    async fn draft_answering_as(&self, mail: &Mail) -> store::Result<Option<Draft>> {
        OptionFuture::from(self.drafts.as_ref().map(|drafts| drafts.answering_as(mail))).await.unwrap_or(Ok(None))
    }

    /// Returns the id of the draft that a colleague sent as `mail`, if any. The session has Sent open before and after.
    async fn draft_sent_as(&self, session: &mut Session, mail: &Mail) -> Result<Option<String>, Trouble> {
        let (Some(drafts), Some(draft)) = (&self.drafts, self.draft_answering_as(mail).await?) else { return Ok(None) };
        let is_it = drafts.was_sent_as(session, &draft, mail).await?;
        within(session.examine(&self.sent)).await?;
        Ok(is_it.then_some(draft.id))
    }

    /// Fetches a mail from Sent. Returns `None` if we or another program sent it, or if it cannot be read.
    async fn read_colleagues(
        &self,
        session: &mut Session,
        listed: &Listed,
        whole: bool,
    ) -> Result<Option<(Mail, Vec<u8>)>, Trouble> {
        let Some(raw) = self.connector.or_give_up(folder::fetch(session, listed.uid, whole).await)? else {
            return Ok(None);
        };
        let Some(mail) = mail::read(&raw).ok().filter(|mail| mail.kind == Kind::Person) else { return Ok(None) };
        // The passport signature is checked too, because a provider may have replaced our Message-ID.
        let is_signed = postal::wire::values(&raw, postal::agent::HEADER).next().is_some();
        let is_ours =
            is_signed || self.connector.gateway.hub.has_sent(mail.message_id.as_deref().unwrap_or_default()).await?;
        Ok((!is_ours).then_some((mail, raw)))
    }

    /// Accepts one mail from the inbox. A mail that SMTP would refuse is left in the mailbox for the team.
    async fn take(
        &self,
        session: &mut Session,
        persona: &std::sync::Arc<Persona>,
        listed: &Listed,
        cursors: Vec<Cursor>,
        answered: &[ColleaguesMail],
    ) -> Result<(), Trouble> {
        let gateway = &self.connector.gateway;
        let raw = match listed.size <= gateway.config.smtp.max_message_size {
            true => self.connector.or_give_up(folder::fetch(session, listed.uid, true).await)?,
            false => None,
        };
        let why = match raw {
            None => "it is larger than smtp.max_message_size, or cannot be fetched".into(),
            Some(raw) => match email::receive_in_mailbox(
                gateway,
                persona.clone(),
                self.incoming(raw).await,
                cursors.clone(),
                answered,
            )
            .await
            .map_err(email::failure)
            {
                Ok(_) => return Ok(()),
                Err(failure) if failure.is_permanent() => failure.to_string(),
                Err(failure) => return Err(failure.into()),
            },
        };
        tracing::info!(uid = listed.uid, why, "a mail is left in its mailbox");
        let text = format!(
            "{}\nThe log lists any others.",
            verbatim(&format!("Mailbox: {}\nWhy: {why}", self.account.address))
        );
        self.connector.notify("left", "A mail was left in the mailbox unanswered".into(), text).await;
        Ok(gateway.hub.advance(cursors).await?)
    }

    /// Verifies the sender. Only the provider saw the connection, so SPF comes from its header. DKIM is checked here.
    async fn incoming(&self, raw: Vec<u8>) -> Incoming {
        let mail_from = match postal::wire::values(&raw, "Return-Path").next() {
            Some(path) => String::from_utf8_lossy(path).trim().trim_matches(['<', '>']).parse().ok(),
            None => postal::proof::author(&raw),
        };
        let (peer, recipients) = (IpAddr::from(Ipv4Addr::UNSPECIFIED), vec![self.account.address.clone()]);
        let transaction = Transaction { peer, helo: String::new(), tls: true, mail_from, recipients };
        let in_mailbox = |provider| postal::proof::verify_in_mailbox(&self.resolver, &transaction, &raw, provider);
        let proof = match (self.account.authserv_id.as_deref(), self.connector.options.provider) {
            (None, Some(MailProvider::Microsoft)) => in_mailbox(MailboxProvider::Microsoft).await,
            (None, Some(MailProvider::Fastmail)) => in_mailbox(MailboxProvider::Fastmail).await,
            (named, provider) => {
                let usual = provider.filter(|it| *it == MailProvider::Gmail).map(|_| "mx.google.com");
                let mta = TrustedMta { network: peer.into(), authserv_id: named.or(usual).unwrap_or_default().into() };
                postal::proof::verify(&self.resolver, &transaction, &raw, &[mta]).await
            }
        };
        // A temporary DNS error is not retried, because one sender's DNS would then block the whole mailbox.
        let proof = Proof { temporary_error: false, ..proof };
        Incoming { mail_from: transaction.mail_from, recipients: transaction.recipients, raw, proof }
    }
}
