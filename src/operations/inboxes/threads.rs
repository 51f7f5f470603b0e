//! Threads of one inbox, or of all inboxes that a key may access.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::access::Agent;
use super::listing::{PageHead, Paging};
use super::messages::{self, Relabel};
use super::views::{self, Message, ThreadItem};
use crate::operations::not_found;
use crate::persona::Persona;
use crate::store::{ListedMail, MailFilter};

/// The default page size for a thread's messages, large enough for nearly every thread to fit on one page.
const MESSAGES_SHOWN: u32 = 200;

#[derive(Serialize, JsonSchema)]
pub struct ThreadPage {
    #[serde(flatten)]
    head: PageHead,
    threads: Vec<ThreadItem>,
}

#[derive(Serialize, JsonSchema)]
pub struct Thread {
    #[serde(flatten)]
    item: ThreadItem,
    #[serde(flatten)]
    head: PageHead,
    /// The latest, oldest first. The next page has earlier ones.
    messages: Vec<Message>,
}

#[derive(Serialize, JsonSchema)]
pub struct RelabelledThread {
    thread_id: String,
    labels: BTreeSet<String>,
}

pub struct Found {
    pub persona: Arc<Persona>,
    /// The thread's mails, oldest first. Never empty.
    pub mails: Vec<ListedMail>,
}

/// Lists the threads of `inbox`, or with `None`, of every inbox that the agent may access.
pub async fn list(
    agent: &Agent,
    inbox: Option<Arc<Persona>>,
    filter: MailFilter,
    paging: &Paging,
) -> Result<ThreadPage> {
    let (gateway, span) = (&agent.gateway, paging.span()?);
    gateway.hub.file_accepted(&gateway.histories, None).await?;
    let mut inboxes: Vec<_> = match inbox {
        Some(inbox) => vec![(i64::MAX, inbox)],
        None => gateway
            .hub
            .latest_activity()
            .await?
            .into_iter()
            .filter_map(|(id, at)| Some((at, agent.inbox_of(&id)?)))
            .collect(),
    };
    inboxes.sort_by_key(|(latest, _)| std::cmp::Reverse(*latest));
    let place = |(at, found): &(i64, Found)| (*at, found.mails[0].record.thread.clone());
    let mut found = Vec::<(i64, Found)>::new();
    for (latest, persona) in inboxes {
        // Stop once the page is full of threads newer than anything in this inbox or the remaining ones.
        if !span.ascending && found.get(span.limit as usize).is_some_and(|(at, _)| *at > latest) {
            break;
        }
        let own = gateway.histories.of(persona.id()).await?.list_mail_threads(filter.clone(), span.clone()).await?;
        found.extend(own.into_iter().map(|(at, mails)| (at, Found { persona: persona.clone(), mails })));
        found.sort_by(|a, b| if span.ascending { place(a).cmp(&place(b)) } else { place(b).cmp(&place(a)) });
        found.truncate(span.limit as usize + 1);
    }
    let ((head, found), mut threads) = (PageHead::cut(found, &span, place), Vec::new());
    for (_, Found { persona, mails }) in found {
        threads.extend(views::thread(&views::items(gateway, &persona, &mails).await?));
    }
    Ok(ThreadPage { head, threads })
}

pub async fn find(agent: &Agent, inbox: Option<Arc<Persona>>, id: &str) -> Result<Found> {
    let persona = match inbox {
        Some(inbox) => inbox,
        None => {
            let row = agent.gateway.hub.desk_rows(vec![id.into()]).await?.remove(id);
            row.and_then(|row| agent.inbox_of(&row.persona)).ok_or(not_found("thread"))?
        }
    };
    let mails = messages::history(&agent.gateway, &persona).await?.mail_in(id).await?;
    anyhow::ensure!(!mails.is_empty(), not_found("thread"));
    Ok(Found { persona, mails })
}

pub async fn show(agent: &Agent, Found { persona, mails }: Found, paging: Paging) -> Result<Thread> {
    let item = views::thread(&views::items(&agent.gateway, &persona, &mails).await?).ok_or(not_found("thread"))?;
    let paging = Paging { limit: paging.limit.or(Some(MESSAGES_SHOWN)), ascending: false, ..paging };
    let (head, mut mails) = paging.of(mails, |mail| (mail.record.at, format!("{:019}", mail.seq)))?;
    mails.reverse();
    Ok(Thread { item, head, messages: views::messages(&agent.gateway, &persona, &mails).await? })
}

/// Relabels every message of the thread, because a thread has no labels apart from those of its messages.
pub async fn relabel(agent: &Agent, Found { persona, mails }: Found, change: &Relabel) -> Result<RelabelledThread> {
    let (thread_id, mut labels) =
        (mails[0].record.thread.clone(), mails.iter().flat_map(|it| it.labels.clone()).collect());
    messages::relabel(agent, &persona, mails, change).await?;
    change.apply(&mut labels)?;
    Ok(RelabelledThread { thread_id, labels: labels.into_iter().collect() })
}
