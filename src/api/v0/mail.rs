//! The routes for messages, threads and drafts.

use anyhow::Result;
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::SCOPES;
use super::table::{Call, Nothing, Table};
use crate::api::messages::idempotency_key;
use crate::operations::inboxes::composing::{Letter, Occasion};
use crate::operations::inboxes::listing::{MailQuery, Paging, Search};
use crate::operations::inboxes::messages::{Relabel, Relabelled};
use crate::operations::inboxes::sending::Sent;
use crate::operations::inboxes::views::Message;
use crate::operations::inboxes::{downloads, drafts, messages, sending, threads, views};
use crate::operations::not_found;
use crate::store::ListedMail;

const MESSAGES: &str = "/inboxes/{inbox_id}/messages";
const MESSAGE: &str = "/inboxes/{inbox_id}/messages/{message_id}";

#[derive(Deserialize, JsonSchema)]
struct Awaited {
    #[serde(flatten)]
    query: MailQuery,
    /// Seconds to wait for a mail that matches, if none does yet; up to 600.
    wait: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct Labelled {
    #[serde(flatten)]
    paging: Paging,
    #[serde(default)]
    labels: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Batch {
    /// One that does not exist is left out of the answer.
    message_ids: Vec<String>,
    #[serde(flatten)]
    change: Relabel,
}

#[derive(Serialize, JsonSchema)]
struct BatchRead {
    limit: usize,
    count: usize,
    messages: Vec<Message>,
}

#[derive(Serialize, JsonSchema)]
struct BatchChanged {
    limit: usize,
    count: usize,
    updates: Vec<Relabelled>,
}

pub fn add_routes(table: &mut Table) {
    add_messages(table);
    add_sending(table);
    add_writing_drafts(table);
    for scope in SCOPES {
        add_threads(table, &format!("{scope}/threads"));
        add_reading_drafts(table, &format!("{scope}/drafts"));
    }
}

async fn message(call: &Call) -> Result<ListedMail> {
    messages::find(call.gateway(), &*call.inbox()?, call.id("message_id")).await
}

fn add_messages(table: &mut Table) {
    table.add(Method::GET, MESSAGES, |call, Awaited { query, wait }, Nothing {}| async move {
        messages::list(call.gateway(), &*call.inbox()?, query.filter(), &query.paging, wait.unwrap_or(0)).await
    });
    table.add(Method::GET, &format!("{MESSAGES}/search"), |call, search: Search, Nothing {}| async move {
        messages::list(call.gateway(), &*call.inbox()?, search.filter()?, &search.paging, 0).await
    });
    table.add(Method::GET, MESSAGE, |call, Nothing {}, Nothing {}| async move {
        messages::get(call.gateway(), &*call.inbox()?, call.id("message_id")).await
    });
    table.add(Method::GET, &format!("{MESSAGE}/raw"), |call, Nothing {}, Nothing {}| async move {
        downloads::raw(call.gateway(), message(&call).await?, &call.downloads()).await
    });
    table.add(
        Method::GET,
        &format!("{MESSAGE}/attachments/{{attachment_id}}"),
        |call, Nothing {}, Nothing {}| async move {
            let mails = vec![message(&call).await?];
            downloads::attachment(call.gateway(), &*call.inbox()?, mails, call.id("attachment_id"), &call.downloads())
                .await
        },
    );
    table.add(Method::PATCH, MESSAGE, |call, Nothing {}, change: Relabel| async move {
        let mut changed = messages::relabel(&call.agent, &*call.inbox()?, vec![message(&call).await?], &change).await?;
        Ok(changed.pop().ok_or(not_found("message"))?)
    });
    table.add(Method::DELETE, MESSAGE, |call, Nothing {}, Nothing {}| async move {
        messages::delete(&call.agent, &*call.inbox()?, vec![message(&call).await?]).await
    });
    table.add(
        Method::POST,
        &format!("{MESSAGES}/batch-get"),
        |call, Nothing {}, Batch { message_ids, .. }| async move {
            let (gateway, inbox) = (call.gateway(), call.inbox()?);
            let messages =
                views::messages(gateway, &inbox, &messages::find_all(gateway, &inbox, &message_ids).await?).await?;
            Ok(BatchRead { limit: message_ids.len(), count: messages.len(), messages })
        },
    );
    table.add(
        Method::POST,
        &format!("{MESSAGES}/batch-update"),
        |call, Nothing {}, Batch { message_ids, change }| async move {
            let inbox = call.inbox()?;
            let mails = messages::find_all(call.gateway(), &inbox, &message_ids).await?;
            let updates = messages::relabel(&call.agent, &inbox, mails, &change).await?;
            Ok(BatchChanged { limit: message_ids.len(), count: updates.len(), updates })
        },
    );
}

async fn send(call: Call, occasion: fn(String) -> Occasion, letter: Letter) -> Result<Sent> {
    let occasion = occasion(call.id("message_id").into());
    sending::send(&call.agent, &*call.inbox()?, occasion, letter, idempotency_key(&call.headers)?).await
}

fn add_sending(table: &mut Table) {
    table.add(Method::POST, &format!("{MESSAGES}/send"), |call, Nothing {}, letter| {
        send(call, |_| Occasion::New, letter)
    });
    table
        .add(Method::POST, &format!("{MESSAGE}/reply"), |call, Nothing {}, letter| send(call, Occasion::Reply, letter));
    table.add(Method::POST, &format!("{MESSAGE}/reply-all"), |call, Nothing {}, letter| {
        send(call, Occasion::Reply, Letter { reply_all: Some(true), ..letter })
    });
    table.add(Method::POST, &format!("{MESSAGE}/forward"), |call, Nothing {}, letter| {
        send(call, Occasion::Forward, letter)
    });
}

async fn thread(call: &Call) -> Result<threads::Found> {
    threads::find(&call.agent, call.scope()?, call.id("thread_id")).await
}

fn add_threads(table: &mut Table, all: &str) {
    let one = &format!("{all}/{{thread_id}}");
    table.add(Method::GET, all, |call, query: MailQuery, Nothing {}| async move {
        threads::list(&call.agent, call.scope()?, query.filter(), &query.paging).await
    });
    table.add(Method::GET, &format!("{all}/search"), |call, search: Search, Nothing {}| async move {
        threads::list(&call.agent, call.scope()?, search.filter()?, &search.paging).await
    });
    table.add(Method::GET, one, |call, paging, Nothing {}| async move {
        threads::show(&call.agent, thread(&call).await?, paging).await
    });
    table.add(
        Method::GET,
        &format!("{one}/attachments/{{attachment_id}}"),
        |call, Nothing {}, Nothing {}| async move {
            let threads::Found { persona, mails } = thread(&call).await?;
            downloads::attachment(call.gateway(), &persona, mails, call.id("attachment_id"), &call.downloads()).await
        },
    );
    table.add(Method::PATCH, one, |call, Nothing {}, change: Relabel| async move {
        threads::relabel(&call.agent, thread(&call).await?, &change).await
    });
    table.add(Method::DELETE, one, |call, Nothing {}, Nothing {}| async move {
        let threads::Found { persona, mails } = thread(&call).await?;
        messages::delete(&call.agent, &persona, mails).await
    });
}

async fn draft(call: &Call) -> Result<drafts::Found> {
    drafts::find(&call.agent, call.scope()?.as_deref(), call.id("draft_id")).await
}

fn add_reading_drafts(table: &mut Table, all: &str) {
    let one = &format!("{all}/{{draft_id}}");
    table.add(Method::GET, all, |call, Labelled { paging, labels }, Nothing {}| async move {
        drafts::list(&call.agent, call.scope()?.as_deref(), &labels, &paging).await
    });
    table.add(Method::GET, one, |call, Nothing {}, Nothing {}| async move { Ok(draft(&call).await?.view()) });
    table.add(
        Method::GET,
        &format!("{one}/attachments/{{attachment_id}}"),
        |call, Nothing {}, Nothing {}| async move {
            drafts::attachment(call.gateway(), draft(&call).await?, call.id("attachment_id"), &call.downloads()).await
        },
    );
}

fn add_writing_drafts(table: &mut Table) {
    let (all, one) = ("/inboxes/{inbox_id}/drafts", "/inboxes/{inbox_id}/drafts/{draft_id}");
    table.add(Method::POST, all, |call, Nothing {}, new| async move {
        drafts::create(&call.agent, call.inbox()?, new).await
    });
    table.add(Method::PATCH, one, |call, Nothing {}, change| async move {
        drafts::change(&call.agent, draft(&call).await?, change).await
    });
    table.add(Method::DELETE, one, |call, Nothing {}, Nothing {}| async move {
        drafts::delete(&call.agent, draft(&call).await?).await
    });
    table.add(Method::POST, &format!("{one}/send"), |call, Nothing {}, labels| async move {
        drafts::send(&call.agent, &*call.inbox()?, call.id("draft_id"), labels, idempotency_key(&call.headers)?).await
    });
}
